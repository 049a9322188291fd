"""Recursive listing of the images in a directory."""

import heapq
import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from mscsr_tf.errors import InputError
from mscsr_tf.imaging.formats import READABLE_SUFFIXES


@dataclass
class DirectoryListing:
    """The result of `scan_directory`.

    Attributes:
        paths: The matching files, sorted.
        ignored: Each other file, and each directory that was not entered, with its category: a
            file extension such as ".txt", or a phrase such as "hidden".
        errors: One for each directory that can't be read.
    """

    paths: list[Path] = field(default_factory=list)
    ignored: dict[Path, str] = field(default_factory=dict)
    errors: list[OSError] = field(default_factory=list)


def scan_directory(
    directory: Path, suffixes: Collection[str], output_directory: Path | None = None
) -> DirectoryListing:
    """List the files under `directory` whose lowercase extension is in `suffixes`.

    Symbolic links are followed, but each directory is entered once, by the path with the fewest
    links. `output_directory` is not entered unless it is `directory` itself.
    """
    listing = DirectoryListing()
    excluded = (output_directory or directory).resolve()
    visited: set[Path] = set()
    queue = [(0, directory)]
    while queue:
        link_count, parent = heapq.heappop(queue)
        real_path = parent.resolve()
        if real_path in visited:
            listing.ignored[parent] = "linking to a listed directory"
            continue
        if real_path == excluded and visited:
            continue
        visited.add(real_path)
        try:
            with os.scandir(parent) as iterator:
                entries = list(iterator)
        except OSError as error:
            listing.errors.append(error)
            continue
        for entry in entries:
            path = parent / entry.name
            if entry.name.startswith("."):
                listing.ignored[path] = "hidden"
            elif os.path.isdir(entry):
                is_link = entry.is_symlink() or entry.is_junction()
                heapq.heappush(queue, (link_count + is_link, path))
            elif path.suffix.lower() in suffixes:
                listing.paths.append(path)
            else:
                listing.ignored[path] = path.suffix.lower() or "without an extension"
    listing.paths.sort()
    return listing


def find_images(directory: Path) -> list[Path]:
    """Every image in `directory` and its subdirectories, sorted, apart from hidden ones.

    Raises:
        InputError: `directory` is missing or holds no image.
        OSError: A subdirectory can't be read.
    """
    if not directory.is_dir():
        cause = "is not a directory" if directory.exists() else "no such directory"
        raise InputError(f"{directory}: {cause}.")
    listing = scan_directory(directory, READABLE_SUFFIXES)
    if listing.errors:
        raise listing.errors[0]
    if not listing.paths:
        raise InputError(f"{directory}: no images in this directory or its subdirectories.")
    return listing.paths
