"""Calibrate light frames with ccdproc, from folders of bias, dark and flat frames."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import ccdproc
import numpy as np
from astropy import units as u
from astropy.nddata import CCDData

from trailmask.io import STACK_CARD, get_exposure, is_calibration, read
from trailmask.stacking._combine import combine

_SAME_EXPOSURE = 0.05  # darks within this share of a frame's exposure need no scaling


class Calibration:
    """Master frames, each the median of its files. Any of the three may be missing."""

    def __init__(
        self, bias: Sequence[Path], darks: Sequence[Path], flats: Sequence[Path], *, threads: int | None
    ) -> None:
        self._threads = threads
        self.bias = self.dark = self.flat = None
        self.bias = self._master(bias)
        self._dark_exposure = _common_exposure(darks)
        self.dark = self._master(darks)
        self.flat = self._master(flats, is_flat=True)

    def load(self, path: Path) -> CCDData:
        """A file's frame, calibrated if it is a light."""
        ccd = read(path)
        ccd.uncertainty = None  # resampling would make it wrong; a stack's comes from the frames' scatter
        return ccd if is_calibration(ccd.meta) or STACK_CARD in ccd.meta else self(ccd)

    def __call__(self, ccd: CCDData, *, is_flat: bool = False) -> CCDData:
        """A calibrated float32 copy of a frame."""
        ccd.data = ccd.data.astype(np.float32)
        for name, master in [("bias", self.bias), ("dark", self.dark), ("flat", self.flat)]:
            if master is not None and master.shape != ccd.shape:
                raise ValueError(f"it has the shape {ccd.shape}, but the {name} frames have {master.shape}")
        if self.bias is not None:
            ccd = ccdproc.subtract_bias(ccd, _in_unit(self.bias, ccd), add_keyword=None)
        if self.dark is not None:
            ratio = (get_exposure(ccd.meta) or np.nan) / (self._dark_exposure or np.nan)
            scale = abs(ratio - 1) > _SAME_EXPOSURE
            # With no bias the darks are all there is to take a flat's offset off, and their current is small.
            if scale and self.bias is None and not is_flat:
                raise ValueError(
                    f"its exposure is {get_exposure(ccd.meta):g} s and the darks' {self._dark_exposure:g} s; "
                    "give bias frames too, so that the darks can be scaled"
                )
            times = {"data_exposure": (ratio if scale else 1) * u.s, "dark_exposure": 1 * u.s}
            scale &= self.bias is not None
            ccd = ccdproc.subtract_dark(
                ccd, _in_unit(self.dark, ccd), **times, scale=bool(scale), add_keyword=None
            )
        if self.flat is not None:
            ccd = ccdproc.flat_correct(ccd, self.flat, norm_value=1, add_keyword=None)
        return ccd

    def _master(self, paths: Sequence[Path], is_flat: bool = False) -> CCDData | None:
        def frames() -> Iterator[CCDData]:
            for path in paths:
                ccd = read(path)
                ccd.uncertainty = None
                try:
                    ccd = self(ccd, is_flat=is_flat)
                except ValueError as error:
                    raise ValueError(f"{path}: {error}") from error
                if is_flat:
                    ccd.data /= np.nanmedian(ccd.data[..., ::3, ::3])
                yield ccd

        if not paths:
            return None
        options = {"search": False, "level_sky": False, "threads": self._threads}
        master = combine(frames(), method="median", dtype=np.float32, **options)  # type: ignore[arg-type]
        bad = master.mask | (master.data < 0.02 if is_flat else False)
        return CCDData(
            np.where(bad, np.float32(1), master.data), unit=master.unit, mask=bad if bad.any() else None
        )


def _common_exposure(darks: Sequence[Path]) -> float | None:
    exposures = [exposure for path in darks if (exposure := get_exposure(read(path).meta))]
    if exposures and max(exposures) > (1 + _SAME_EXPOSURE) * min(exposures):
        raise ValueError(
            f"the darks' exposures run from {min(exposures):g} to {max(exposures):g} s; give one set"
        )
    return exposures[0] if exposures else None


def _in_unit(master: CCDData, ccd: CCDData) -> CCDData:
    if master.unit != ccd.unit:
        raise ValueError(f"it is in {ccd.unit}, but the calibration frames are in {master.unit}")
    return master
