"""Import a package that only an extra installs."""

from __future__ import annotations

from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        message = f"This needs {error.name}, from trailmask's '{extra}' extra: pip install '.[{extra}]'"
        raise ModuleNotFoundError(message, name=error.name) from error
