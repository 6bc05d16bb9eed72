"""Find and mask satellite trails in astronomical images."""

__version__ = "0.1.0"
