"""Which directories of a TIFF are pages, as opposed to pyramid levels, thumbnails and masks."""

from dataclasses import dataclass
from itertools import islice

import numpy as np
from PIL import Image
from tifffile import PHOTOMETRIC, TiffFile, TiffPage

from mscsr_tf.errors import InputError
from mscsr_tf.imaging.image import validate_size

MAX_DIRECTORY_COUNT = 100_000
_PYRAMID_FACTORS = (2, 3, 4)
# Decimating white noise by 2 gives a correlation of 0.5 with its box-filtered copy.
_MIN_LEVEL_CORRELATION = 0.4


@dataclass
class Page:
    """A full-resolution image, with its 1-bit transparency mask."""

    image: TiffPage
    mask: TiffPage | None = None
    has_pyramid: bool = False


def list_pages(tiff: TiffFile) -> list[Page]:
    directories = [page.aspage() for page in islice(tiff.pages, MAX_DIRECTORY_COUNT + 1)]
    if len(directories) > MAX_DIRECTORY_COUNT:
        raise InputError(f"Expected at most {MAX_DIRECTORY_COUNT:,} TIFF directories.")
    directories = [directory for directory in directories if _count_pixels(directory)]
    if not directories:
        raise ValueError("no image directory")
    pages: list[Page] = []
    level = None
    for directory in directories:
        children = [child.aspage() for child in directory.pages or ()]
        image = max([directory, *children], key=_count_pixels)
        if image.is_mask or (pages and image.photometric == PHOTOMETRIC.MASK):
            if pages and image.shape == (pages[-1].image.imagelength, pages[-1].image.imagewidth):
                pages[-1].mask = image
        elif level is not None and _is_next_level(level, image):
            pages[-1].has_pyramid, level = True, image
        elif not image.is_reduced:
            pages.append(Page(image, has_pyramid=image is directory and bool(children)))
            level = image
    # A level that was extracted from a pyramid may still be marked as reduced.
    return pages or [Page(max(directories, key=_count_pixels))]


def _count_pixels(page: TiffPage) -> int:
    return page.imagewidth * page.imagelength


def _is_next_level(larger: TiffPage, smaller: TiffPage) -> bool:
    """Some programs don't mark pyramid levels, so the size and the content identify them."""
    has_level_size = _count_pixels(smaller) < _count_pixels(larger) and any(
        abs(larger.imagewidth / factor - smaller.imagewidth) < 1
        and abs(larger.imagelength / factor - smaller.imagelength) < 1
        for factor in _PYRAMID_FACTORS
    )
    if not has_level_size or smaller.samplesperpixel != larger.samplesperpixel:
        return False
    if smaller.is_reduced or larger.is_tiled:
        return True
    actual = _read_first_channel(smaller)
    expected = _read_first_channel(larger).resize(actual.size, Image.Resampling.BOX)
    values = np.reshape([np.asarray(actual), np.asarray(expected)], (2, -1))
    if not np.ptp(values, axis=1).all():
        return bool(np.allclose(values[0], values[1], atol=1))
    return bool(np.corrcoef(values)[0, 1] > _MIN_LEVEL_CORRELATION)


def _read_first_channel(page: TiffPage) -> Image.Image:
    validate_size(page.imagewidth, page.imagelength, page.samplesperpixel * page.imagedepth)
    return Image.fromarray(page.asarray(squeeze=False)[0, 0, ..., 0].astype(np.float32))
