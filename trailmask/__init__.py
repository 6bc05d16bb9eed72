"""Find and mask satellite trails in astronomical images."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trailmask._ccddata import FlaggedCCDData
    from trailmask._find import find_trails
    from trailmask._mask import mask_trails
    from trailmask._trail import Trail
    from trailmask._trails import Trails
    from trailmask.io._read import read, read_trails

__version__ = "0.1.0"
__all__ = ["FlaggedCCDData", "Trail", "Trails", "find_trails", "mask_trails", "read", "read_trails"]

# Each name is imported on first use, so that the command line starts at once.
_MODULES = {
    "FlaggedCCDData": "_ccddata",
    "Trail": "_trail",
    "Trails": "_trails",
    "find_trails": "_find",
    "mask_trails": "_mask",
    "read": "io._read",
    "read_trails": "io._read",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'trailmask' has no attribute {name!r}")
    return getattr(import_module(f"trailmask.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
