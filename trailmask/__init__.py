"""Find and mask satellite trails in astronomical images."""

import lazy_loader

__version__ = "0.2.0"

# The names are listed in __init__.pyi and imported on first use, so that the command line starts at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
