"""Load ONNX networks."""

from __future__ import annotations

import os
from functools import lru_cache
from pathlib import Path

import onnxruntime

MODELS = Path(__file__).parents[1] / "models"
_CPU = "CPUExecutionProvider"


def load_session(path: str | os.PathLike, provider: str | None = None) -> onnxruntime.InferenceSession:
    """Return a single-threaded session for an ONNX file, cached until the file changes.

    Parameters
    ----------
    path : path-like
        The network.
    provider : str, optional
        An execution provider's full or short name, such as ``"cuda"``. The default is the variable
        ``TRAILMASK_PROVIDER``, or else the CPU.
    """
    path = Path(path).resolve()
    provider = _find_provider(provider or os.environ.get("TRAILMASK_PROVIDER") or _CPU)
    return _create_session(path, provider, path.stat().st_mtime_ns)


def _find_provider(name: str) -> str:
    available = onnxruntime.get_available_providers()
    for provider in available:
        short_name = provider.removesuffix("ExecutionProvider")
        if name.lower() in (provider.lower(), short_name.lower()):
            return provider
    raise ValueError(f"Got the provider {name!r}, but this onnxruntime has only {', '.join(available)}.")


@lru_cache(maxsize=8)
def _create_session(path: Path, provider: str, _modified_ns: int) -> onnxruntime.InferenceSession:
    # With no threads of its own a session survives a fork, and its results don't depend on their number.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    providers = [_CPU] if provider == _CPU else [provider, _CPU]
    try:
        session = onnxruntime.InferenceSession(path, options, providers=providers)
    except Exception as error:  # onnxruntime's errors have no base class of their own
        raise ValueError(f"{path} is not an ONNX model that onnxruntime can load: {error}") from error
    if provider not in session.get_providers():  # onnxruntime would quietly fall back to the CPU
        raise ValueError(f"onnxruntime could not start {provider}; its libraries or its device are missing.")
    return session
