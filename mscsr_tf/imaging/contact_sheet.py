"""Images laid out side by side."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

_GAP = 6
_HEADER_HEIGHT = 28


def create_contact_sheet(
    titles: Sequence[str], rows: Sequence[Sequence[np.ndarray]]
) -> Image.Image:
    """A sheet of uint8 images with one titled column for each of `titles`."""
    column_width = max(image.shape[1] for row in rows for image in row) + _GAP
    heights = [max(len(image) for image in row) + _GAP for row in rows]
    sheet = Image.new(
        "RGB", (column_width * len(titles) - _GAP, _HEADER_HEIGHT + sum(heights) - _GAP), "white"
    )
    for column, title in enumerate(titles):
        ImageDraw.Draw(sheet).text((column * column_width + 2, 4), title, "black", font_size=16)
        for index, row in enumerate(rows):
            sheet.paste(
                Image.fromarray(row[column]),
                (column * column_width, _HEADER_HEIGHT + sum(heights[:index])),
            )
    return sheet
