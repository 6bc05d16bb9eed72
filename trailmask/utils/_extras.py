"""Import a package that only an extra installs."""

from __future__ import annotations

from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import and return `module`, or raise a ModuleNotFoundError that says how to install `extra`."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        command = f'pip install ".[{extra}]"'  # cmd.exe doesn't take single quotes
        message = f"This needs {error.name}, from trailmask's '{extra}' extra: {command}"
        raise ModuleNotFoundError(message, name=error.name) from error
