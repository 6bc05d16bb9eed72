"""Write what other programs take in place of a mask extension."""

from __future__ import annotations

import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.io.fits.hdu.base import ExtensionHDU
from PIL import Image, PngImagePlugin

from trailmask.batch._export_images import make_frame, make_map
from trailmask.batch._options import Options
from trailmask.batch._origin import read_export_origin
from trailmask.core import COUNT_CARD, DEFAULT_BIT, FlaggedCCDData, Trails
from trailmask.io import (
    MASK_SUFFIX,
    ORIGIN_CARD,
    FrameFile,
    companion,
    is_fits,
    is_preview,
    make_extensions,
    science_indices,
)
from trailmask.utils import atomic_path

_MAP_KINDS = ("weight", "flag")
_FRAME_KINDS = ("zero", "fill", "subtract")
_PREVIEW_FOLDER = "previews"


def export_path(output: Path, kind: str, image: int | None = None, *, as_preview: bool = False) -> Path:
    """Name an export. Each kind has a folder, so that a stacker can take all of it.

    Parameters
    ----------
    output : `~pathlib.Path`
        The file that holds the frame's masks.
    kind : str
        Any kind of export but regions.
    image : int, optional
        The image's HDU, if the file has several. Only a PNG holds a single image.
    as_preview : bool, optional
        Whether the frame is a camera's preview, whose FITS exports must not lie among the lights.
    """
    name = output.name.removesuffix(MASK_SUFFIX)
    stem = name.removesuffix(".fits")
    # SWarp pairs NAME.fits with NAME.weight.fits. Any other suffix stays, so that no two names collide.
    if is_fits(Path(stem)):
        stem = name
    folder = output.parent / kind
    if as_preview and kind != "png":
        folder = output.parent / _PREVIEW_FOLDER / kind
    if kind in _FRAME_KINDS:
        return folder / f"{stem}.fits"
    if kind in _MAP_KINDS:
        return folder / f"{stem}.{kind}.fits"
    if image is None:
        return folder / f"{stem}.mask.png"
    return folder / f"{stem}.{image}.mask.png"


class Exports:
    """The exports of one file that are still to be written.

    Parameters
    ----------
    output : `~pathlib.Path`
        The file that holds the frame's masks.
    indices : list of int
        The HDUs that are searched.
    origin : str
        A digest of the input and the options, in hexadecimal.
    options : `Options`
    frame : `~trailmask.io.FrameFile`, optional
        The input. With it, maps number their HDUs as it does, and a preview is kept from the lights.

    Attributes
    ----------
    wanted : dict
        The path of each missing export, by its kind and HDU.

    Raises
    ------
    FileExistsError
        If an export is there already, but came from something else.
    """

    def __init__(
        self,
        output: Path,
        indices: list[int],
        origin: str,
        options: Options,
        *,
        frame: FrameFile | None = None,
    ) -> None:
        self._origin = origin
        self._options = options
        self._frame = frame
        self._has_mask_file = output.name.endswith(MASK_SUFFIX)
        self._images: dict[tuple[str, Path], dict[int, fits.ImageHDU]] = defaultdict(dict)
        self._added_maps: list[fits.ImageHDU] = []
        self.wanted: dict[tuple[str, int], Path] = {}

        kinds = sorted(set(options.exports) - {"regions"})
        has_fits_kind = any(kind != "png" for kind in kinds)
        as_preview = has_fits_kind and frame is not None and is_preview(frame.path)
        if as_preview:
            warnings.warn(f"Taken for a preview, so its exports are under {_PREVIEW_FOLDER}.", stacklevel=2)
        for kind in kinds:
            for index in indices:
                path = export_path(output, kind, index if len(indices) > 1 else None, as_preview=as_preview)
                if options.overwrite or not path.exists():
                    self.wanted[kind, index] = path
                elif read_export_origin(path) != origin:
                    raise FileExistsError(
                        f"{path} exists and came from another input or other options; use --overwrite"
                    )

    def add(
        self, hdu: fits.PrimaryHDU | fits.ImageHDU, index: int, ccd: FlaggedCCDData, trails: Trails
    ) -> None:
        """Make the wanted exports of the image in one HDU. `ccd` has the mask from before any search."""
        wanted = {kind: path for (kind, image), path in self.wanted.items() if image == index}
        if not wanted:
            return
        mask = trails.to_mask()
        source = None if self._frame is None else self._frame.path
        if self._frame is not None and not self._has_mask_file and wanted.keys() & set(_MAP_KINDS):
            self._note_added_extensions(index, trails, mask)
        for kind, path in wanted.items():
            if kind == "png":
                _write_png(mask, self._origin, path)
                continue
            if kind in _MAP_KINDS:
                image = make_map(kind, ccd, mask, bit=self._options.bit or DEFAULT_BIT)
            else:
                image = make_frame(kind, ccd, trails, mask, seed=int(self._origin, 16), source=source)
            image.header[COUNT_CARD] = len(trails)
            self._images[kind, path][index] = _name_after(image, hdu, index)

    def write(self) -> None:
        """Write the FITS exports of all the images that were added."""
        for (kind, path), images in self._images.items():
            if kind in _MAP_KINDS and self._frame is not None and self._frame.stored is not None:
                hdus = self._mirror_input(kind, images, self._frame.stored.hdus)
            elif len(images) > 1:
                hdus = [fits.ImageHDU(), *images.values()]
            else:
                hdus = list(images.values())
            primary = fits.PrimaryHDU(hdus[0].data, hdus[0].header)
            primary.header[ORIGIN_CARD] = self._origin
            with atomic_path(path) as temporary:
                fits.HDUList([primary, *hdus[1:]]).writeto(temporary, output_verify="silentfix+ignore")

    def _note_added_extensions(self, index: int, trails: Trails, mask: np.ndarray) -> None:
        """A map must also fit the masked copy, or the file after it is masked in place."""
        assert self._frame is not None
        hdus = self._frame.hdus
        bits = self._options.bit, self._options.dq_bit
        for extension in make_extensions(hdus, index, trails, mask, *bits, self._origin, separate=False):
            if companion(hdus, extension.name, index) is None:
                self._added_maps.append(_make_constant_map(extension, value=0))

    def _mirror_input(
        self, kind: str, maps: dict[int, fits.ImageHDU], hdus: fits.HDUList
    ) -> list[fits.ImageHDU]:
        """A map for every HDU, since SWarp and SExtractor pair the two by their numbers.

        Error and mask planes get no weight, so that nothing is measured in them.
        """
        science = science_indices(hdus)
        mirrored = []
        for index, hdu in enumerate(hdus):
            if index in maps:
                mirrored.append(maps[index])
            else:
                mirrored.append(_make_constant_map(hdu, value=int(kind == "weight" and index in science)))
        return mirrored + self._added_maps


def _make_constant_map(hdu: ExtensionHDU | fits.PrimaryHDU, value: int) -> fits.ImageHDU:
    """A map in the shape of an image, or an empty HDU in the place of anything else."""
    if not hdu.is_image or len(hdu.shape) < 2:
        return fits.ImageHDU()
    return fits.ImageHDU(np.full(hdu.shape[-2:], value, np.uint8))


def _name_after(image: fits.ImageHDU, hdu: fits.PrimaryHDU | fits.ImageHDU, index: int) -> fits.ImageHDU:
    if index > 0:
        image.name = hdu.name
        image.ver = hdu.ver
    return image


def _write_png(mask: np.ndarray, origin: str, path: Path) -> None:
    text = PngImagePlugin.PngInfo()
    text.add_text(ORIGIN_CARD, origin)
    picture = Image.fromarray(mask.view(np.uint8) * np.uint8(255))
    with atomic_path(path) as temporary:
        picture.save(temporary, pnginfo=text, compress_level=1)
