"""Plumbing that knows no astronomy: threads, safe writing, paths, messages, HTML pages and ONNX."""

from trailmask.utils._atomic import atomic_path, clear_leftovers
from trailmask.utils._executor import bounded_map
from trailmask.utils._extras import require
from trailmask.utils._guard import check_outputs, identify_file
from trailmask.utils._in_place import FileState, check_replaceable, replace_in_place
from trailmask.utils._messages import collect_warnings, describe_error, is_out_of_memory
from trailmask.utils._onnx import MODELS, load_session
from trailmask.utils._page import has_title, write_page
from trailmask.utils._paths import expand_wildcards, shorten_paths, split_path, strip_folders
from trailmask.utils._threads import available_cores, thread_pool

__all__ = [
    "MODELS",
    "FileState",
    "atomic_path",
    "available_cores",
    "bounded_map",
    "check_outputs",
    "check_replaceable",
    "clear_leftovers",
    "collect_warnings",
    "describe_error",
    "expand_wildcards",
    "has_title",
    "identify_file",
    "is_out_of_memory",
    "load_session",
    "replace_in_place",
    "require",
    "shorten_paths",
    "split_path",
    "strip_folders",
    "thread_pool",
    "write_page",
]
