"""Training of the networks: the only code that imports PyTorch."""
