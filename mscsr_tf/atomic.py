"""Atomic file replacement that never widens who can read the data."""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def create_temporary_path(beside: Path, suffix: str = "") -> Iterator[Path]:
    """Yield an unused hidden path next to `beside`, and remove whatever is left at it."""
    beside.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = beside.with_name(f".partial-{os.urandom(6).hex()}{suffix}")
    try:
        yield temporary_path
    finally:
        if temporary_path.is_dir():
            shutil.rmtree(temporary_path)
        else:
            temporary_path.unlink(missing_ok=True)


@contextmanager
def write_atomically(path: Path, sources: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a path to write. It becomes `path` only if the block ends without an exception.

    From its first byte, the file grants other users no permission that they lack on the file that
    it replaces or on any of `sources`, the files that its content derives from.
    """
    references = [reference.stat() for reference in (path, *sources) if reference.is_file()]
    with create_temporary_path(path, path.suffix) as temporary_path:
        mode = _create_restricted_file(temporary_path, references) if references else None
        yield temporary_path
        # A writer may have replaced the file. Some filesystems refuse any chmod.
        if mode is not None and stat.S_IMODE(temporary_path.stat().st_mode) & ~mode:
            temporary_path.chmod(mode)
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)


def write_bytes_atomically(path: Path, content: bytes, sources: Iterable[Path] = ()) -> None:
    with write_atomically(path, sources) as temporary_path:
        temporary_path.write_bytes(content)


def compute_allowed_mode(reference: os.stat_result, group_id: int) -> int:
    """The widest mode that gives other users no more access to a file than to `reference`."""
    if reference.st_gid == group_id:
        return 0o600 | reference.st_mode & 0o066
    # A member of one file's group may count as "other" for the other file.
    common_bits = reference.st_mode & (reference.st_mode >> 3) & 0o6
    return 0o600 | common_bits << 3 | common_bits


def _create_restricted_file(path: Path, references: list[os.stat_result]) -> int:
    """Create `path` with at most the permissions of `references`, and return its mode."""
    # A probe shows which group new files get. A chmod would not revoke descriptors already open.
    path.touch(exist_ok=False)
    group_id = path.stat().st_gid
    path.unlink()
    mode = 0o666
    for reference in references:
        mode &= compute_allowed_mode(reference, group_id)
    path.touch(mode, exist_ok=False)
    return stat.S_IMODE(path.stat().st_mode)
