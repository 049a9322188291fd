"""Records which input an output was made from, in an extended attribute of the output.

The record changes neither the file's bytes nor the directory's listing. Windows keeps it in an
alternate data stream. On a filesystem with neither feature, outputs have no record.
"""

import hashlib
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_ATTRIBUTE_NAME = "user.mscsr.input"

if sys.platform == "win32":

    def _get_attribute(path: Path, name: str) -> bytes:
        return Path(f"{path}:{name}").read_bytes()

    def _set_attribute(path: Path, name: str, value: bytes) -> None:
        Path(f"{path}:{name}").write_bytes(value)

elif sys.platform == "darwin":
    from xattr import getxattr as _get_attribute
    from xattr import setxattr as _set_attribute
else:
    _get_attribute, _set_attribute = os.getxattr, os.setxattr


@dataclass(frozen=True)
class InputRecord:
    """Two identifiers of an input, either of which suffices.

    Attributes:
        stat_digest: Recognizes an untouched file without reading it.
        content_digest: Recognizes a copied or touched file.
    """

    stat_digest: bytes
    content_digest: bytes


def compute_stat_digest(path: Path) -> bytes:
    status = path.stat()
    fields = (path.name, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return hashlib.sha256(ascii(fields).encode()).digest()[:16]


def compute_content_digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()[:16]


def create_record(input_path: Path) -> InputRecord:
    return InputRecord(compute_stat_digest(input_path), compute_content_digest(input_path))


def write_record(output_path: Path, record: InputRecord) -> None:
    with suppress(OSError):
        _set_attribute(output_path, _ATTRIBUTE_NAME, record.stat_digest + record.content_digest)


def read_record(output_path: Path) -> InputRecord | None:
    try:
        value = _get_attribute(output_path, _ATTRIBUTE_NAME)
    except OSError:
        return None
    return InputRecord(value[:16], value[16:]) if len(value) == 32 else None
