"""What other programs take in place of a mask extension."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from trailmask.batch._options import Options
from trailmask.core import (
    COUNT_CARD,
    DEFAULT_BIT,
    FlaggedCCDData,
    Trails,
    on_any_plane,
    on_every_plane,
    unusable_pixels,
)
from trailmask.io import MASK_SUFFIX, ORIGIN_CARD, bare_name, is_fits
from trailmask.masking import fill_with_sky, subtract_trails
from trailmask.utils import atomic_path

BAD_FLAG = 1


def export_path(output: Path, kind: str, image: int | None = None) -> Path:
    """Each kind has a folder, so that a stacker can take all of it."""
    source = output.with_name(output.name.removesuffix(MASK_SUFFIX))
    # SWarp pairs NAME.fits with NAME.weight.fits. Any other suffix stays, so that no two names collide.
    stem = (
        bare_name(source) if source.suffix == ".fits" and not is_fits(source.with_suffix("")) else source.name
    )
    if kind == "png":
        return output.parent / kind / (f"{stem}.mask.png" if image is None else f"{stem}.{image}.mask.png")
    return output.parent / kind / (f"{stem}.{kind}.fits" if kind in ("weight", "flag") else f"{stem}.fits")


def export_paths(output: Path, kinds: Iterable[str]) -> list[Path]:
    return [export_path(output, kind) for kind in kinds if kind != "regions"]


class Exports:
    """The exports of one file that are still to be written."""

    def __init__(self, output: Path, indices: list[int], origin: str, options: Options) -> None:
        self._origin, self._bit = origin, options.bit or DEFAULT_BIT
        self._images: dict[Path, list[Any]] = defaultdict(list)
        self.wanted: dict[tuple[str, int], Path] = {}
        for kind in set(options.exports) - {"regions"}:
            for index in indices:
                path = export_path(output, kind, index if len(indices) > 1 else None)
                if options.overwrite or not path.exists():
                    self.wanted[kind, index] = path
                elif _origin_of(path) != origin:
                    raise FileExistsError(
                        f"{path} exists and came from another input or other options; use --overwrite"
                    )

    def add(self, hdu: Any, index: int, ccd: FlaggedCCDData, trails: Trails) -> None:
        wanted = {kind: path for (kind, image), path in self.wanted.items() if image == index}
        mask = trails.to_mask() if wanted else np.empty(0)
        for kind, path in wanted.items():
            if kind == "png":
                _write_png(mask, self._origin, path)
            else:
                header = ccd.meta.copy()
                if ccd.wcs is not None:
                    header.update(ccd.wcs.celestial.to_header(relax=True))
                header[ORIGIN_CARD], header[COUNT_CARD] = self._origin, len(trails)
                image = fits.ImageHDU(self._pixels(kind, ccd, trails, mask), header)
                if index:
                    image.name, image.ver = hdu.name, hdu.ver
                self._images[path].append(image)

    def write(self) -> None:
        for path, images in self._images.items():
            if len(images) == 1:
                hdus = [fits.PrimaryHDU(images[0].data, images[0].header)]
            else:
                hdus = [fits.PrimaryHDU(header=fits.Header({ORIGIN_CARD: self._origin})), *images]
            with atomic_path(path) as temporary:
                fits.HDUList(hdus).writeto(temporary, output_verify="silentfix+ignore")

    def _pixels(self, kind: str, ccd: FlaggedCCDData, trails: Trails, mask: np.ndarray) -> np.ndarray:
        if kind in ("weight", "flag"):
            bad = on_any_plane(unusable_pixels(ccd))
            if kind == "weight":
                return (~(bad | mask)).astype(np.float32)
            flags = bad.astype(np.int16 if self._bit < 2**15 else np.int32) * BAD_FLAG
            flags[mask] |= self._bit
            return flags
        if kind == "zero":
            return np.where(on_every_plane(mask, ccd.shape), ccd.dtype.type(0), ccd.data)
        values = ccd.data
        if kind == "subtract" and trails:
            subtracted = subtract_trails(FlaggedCCDData(values, unit=ccd.unit, mask=ccd.mask), trails=trails)
            values, mask = subtracted.data, mask & on_any_plane(subtracted.mask)
        values = fill_with_sky(values, mask, noise=np.random.default_rng(int(self._origin, 16)))
        if ccd.dtype.kind in "iu":
            values = np.rint(values).clip(np.iinfo(ccd.dtype).min, np.iinfo(ccd.dtype).max)
        return values.astype(ccd.dtype)


def _write_png(mask: np.ndarray, origin: str, path: Path) -> None:
    from PIL import Image, PngImagePlugin

    text = PngImagePlugin.PngInfo()
    text.add_text(ORIGIN_CARD, origin)
    with atomic_path(path) as temporary:
        Image.fromarray(mask.view(np.uint8) * np.uint8(255)).save(temporary, pnginfo=text, compress_level=1)


def _origin_of(path: Path) -> str | None:
    from PIL import PngImagePlugin

    try:
        if path.suffix == ".png":
            with PngImagePlugin.PngImageFile(path) as picture:
                return picture.info.get(ORIGIN_CARD)
        return fits.getheader(path).get(ORIGIN_CARD)
    except (OSError, SyntaxError):
        return None
