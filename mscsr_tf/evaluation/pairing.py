"""Matching the images of two directories by name."""

import re
from pathlib import Path

from mscsr_tf.errors import InputError
from mscsr_tf.imaging.directories import find_images


class ImageIndex:
    """The images under `directory`, looked up by the relative path of their originals.

    Extensions are ignored. So is a tag that ends every name in the directory, such as the "x2" of
    DIV2K's `0001x2.png` or the "_out" of `baby_out.png`.
    """

    def __init__(self, directory: Path, scale: int) -> None:
        self.directory = directory
        self._paths_by_stem: dict[str, list[Path]] = {}
        for path in find_images(directory):
            stem = path.relative_to(directory).with_suffix("").as_posix()
            self._paths_by_stem.setdefault(stem, []).append(path)
        first_stem = next(iter(self._paths_by_stem))
        tags = (first_stem[match.start() :] for match in re.finditer(r"[-_. ]|[xX]\d", first_stem))
        common_tags = [tag for tag in tags if all(s.endswith(tag) for s in self._paths_by_stem)]
        self._tags = ["", f"x{scale}", *common_tags]

    def find_path(self, name: Path) -> Path:
        """The only image that matches `name`, the original's path relative to its directory."""
        stem = name.with_suffix("").as_posix()
        matches = next(filter(None, (self._paths_by_stem.get(stem + t) for t in self._tags)), [])
        if len(matches) != 1:
            raise InputError(
                f"expected one image named {stem} in {self.directory}, found {len(matches)}."
            )
        return matches[0]
