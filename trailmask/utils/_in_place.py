"""Replace a user's own file with a new version of it."""

from __future__ import annotations

import os
import shutil
import signal
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from trailmask.utils._atomic import atomic_path


class FileState(NamedTuple):
    """What changes when a file is written to, or replaced."""

    size: int
    modified_ns: int
    inode: int

    @classmethod
    def read(cls, path: Path) -> FileState:
        """Return the state that `path` is in now."""
        status = path.stat()
        return cls(status.st_size, status.st_mtime_ns, status.st_ino)

    def check_unchanged(self, path: Path) -> None:
        """Raise an OSError if `path` is no longer in this state."""
        if FileState.read(path) != self:
            raise OSError("it changed while it was being read; try again when it is complete")


def check_replaceable(path: Path) -> None:
    """Raise a PermissionError if `path` is read-only, has hard links or is still being written."""
    status = path.stat()
    # The mode is looked at too because root has access to everything.
    if not status.st_mode & stat.S_IWUSR or not os.access(path, os.W_OK):
        raise PermissionError("it is read-only, and was left alone")
    if status.st_nlink > 1:
        raise PermissionError("it has other hard links, and was left alone")
    if _is_open_for_writing(path):
        raise PermissionError("another program has it open for writing, and it was left alone")


@contextmanager
def replace_in_place(path: Path, state: FileState) -> Iterator[Path]:
    """As `atomic_path`, but the new file gets the owner, group, mode and attributes of the old one.

    Parameters
    ----------
    path : `~pathlib.Path`
        An existing file, or a symbolic link to one.
    state : `FileState`
        Its state before it was read. If it has changed since, it is left alone and an OSError is raised.
    """
    path = path.resolve()

    def check() -> None:
        check_replaceable(path)
        state.check_unchanged(path)

    with atomic_path(path, before_replace=check) as temporary:
        # Before any content, so that a private file is never readable by others.
        temporary.touch(mode=stat.S_IRUSR | stat.S_IWUSR)
        _copy_owner(path, temporary)
        shutil.copystat(path, temporary)
        yield temporary


def _copy_owner(source: Path, target: Path) -> None:
    wanted = source.stat()
    present = target.stat()
    if (wanted.st_uid, wanted.st_gid) == (present.st_uid, present.st_gid):  # always so on Windows
        return
    try:
        shutil.chown(target, wanted.st_uid, wanted.st_gid)
    except PermissionError as error:
        raise PermissionError("it would lose its owner or group, and was left alone") from error


def _is_open_for_writing(path: Path) -> bool:
    """Linux refuses a read lease on such a file. Windows refuses the rename itself, and macOS can't tell."""
    if sys.platform != "linux":
        return False
    import fcntl

    with path.open("rb") as stream:
        try:
            # A writer that arrives during the lease sends a signal, and the default one would kill us.
            fcntl.fcntl(stream, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(stream, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            return _is_local(path)
        except OSError:  # the file system has no leases, or the file is another user's
            return False
    return False


def _is_local(path: Path) -> bool:
    """NFS and SMB also refuse a lease when their server has merely not delegated the file."""
    device = path.stat().st_dev
    number = f"{os.major(device)}:{os.minor(device)}"
    for mount in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines():
        if mount.split()[2] == number:
            file_system = mount.partition(" - ")[2]
            return not file_system.startswith(("nfs", "cifs", "smb"))
    return True
