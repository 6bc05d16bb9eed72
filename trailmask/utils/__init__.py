"""Plumbing that knows no astronomy: threads, executors, atomic files, HTML pages and ONNX sessions."""

from trailmask.utils._atomic import atomic_path, clear_leftovers
from trailmask.utils._executor import bounded_map
from trailmask.utils._extras import require
from trailmask.utils._guard import check_outputs
from trailmask.utils._onnx import MODELS, load_session
from trailmask.utils._page import has_title, write_page
from trailmask.utils._threads import available_cores, thread_pool

__all__ = [
    "MODELS",
    "atomic_path",
    "available_cores",
    "bounded_map",
    "check_outputs",
    "clear_leftovers",
    "has_title",
    "load_session",
    "require",
    "thread_pool",
    "write_page",
]
