"""Write a whole frame or stack."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from trailmask.utils import atomic_path


def write_ccd(ccd: Any, path: Path) -> None:
    with atomic_path(path) as temporary:
        ccd.write(temporary, format="fits", output_verify="silentfix+warn", checksum=True)
