"""Reading frames, and writing masks and regions."""
