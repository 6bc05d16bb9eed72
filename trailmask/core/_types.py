"""Aliases for the many forms in which users pass frames and headers."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from astropy.io import fits
from astropy.nddata import NDData

# Quantities and masked arrays are ndarrays.
FrameLike: TypeAlias = NDData | np.ndarray
# The `meta` of an NDData may be a plain mapping.
HeaderLike: TypeAlias = fits.Header | dict[str, Any]
