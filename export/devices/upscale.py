"""Run a TFLite export on LiteRT alone, in tiles: python upscale.py MODEL.tflite INPUT OUTPUT"""

import json
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.schema_py_generated import Model
from PIL import Image, ImageOps

# In input pixels. Memory grows with its square, and smaller tiles spend more time on overlap.
MAX_TILE_SIZE = 256


def read_metadata(model_content: bytes) -> dict:
    """The scale, the tile overlap (`margin`), the license and the other keys of the export."""
    model = Model.GetRootAs(model_content)
    entries = map(model.Metadata, range(model.MetadataLength()))
    entry = next(entry for entry in entries if entry.Name() == b"mscsr")
    return json.loads(model.Buffers(entry.Buffer()).DataAsNumpy().tobytes())


def iter_tile_ranges(size: int, tile_size: int, margin: int) -> Iterator[tuple[int, int, int]]:
    """Along one axis: the start of each tile, and the start and stop of the part that is kept."""
    if size > tile_size <= 2 * margin:
        raise ValueError(f"Expected a tile size over {2 * margin}, received {tile_size}.")
    keep_start = 0
    while keep_start < size:
        start = max(0, min(keep_start - margin, size - tile_size))
        keep_stop = size if start + tile_size >= size else start + tile_size - margin
        yield start, keep_start, keep_stop
        keep_start = keep_stop


def upscale_image(model_content: bytes, image: Image.Image) -> Image.Image:
    metadata = read_metadata(model_content)
    scale, margin = metadata["scale"], metadata["margin"]
    run_model = Interpreter(model_content=model_content, num_threads=2).get_signature_runner()
    model_input = run_model.get_input_details()["image"]
    _, tile_height, tile_width, channels = model_input["shape_signature"].tolist()

    lr = np.atleast_3d(image.convert("RGB" if channels == 3 else "L"))
    height, width = lr.shape[:2]
    if tile_height < 0:  # The file takes any size.
        tile_size = max(min(metadata["tile"], MAX_TILE_SIZE), 4 * margin)
        tile_height, tile_width = min(tile_size, height), min(tile_size, width)
    # Every tile has one shape, so LiteRT allocates once.
    padding = [(0, max(tile_height - height, 0)), (0, max(tile_width - width, 0)), (0, 0)]
    lr = np.pad(lr, padding, "symmetric")

    sr = np.empty((height * scale, width * scale, channels), np.uint8)
    for (y, top, bottom), (x, left, right) in product(
        iter_tile_ranges(height, tile_height, margin), iter_tile_ranges(width, tile_width, margin)
    ):
        tile = lr[None, y : y + tile_height, x : x + tile_width].astype(model_input["dtype"])
        output = run_model(image=tile)["upscaled"][0]
        kept = output[(top - y) * scale :, (left - x) * scale :]
        target = sr[top * scale : bottom * scale, left * scale : right * scale]
        kept = kept[: target.shape[0], : target.shape[1]]
        target[...] = kept if kept.dtype == np.uint8 else kept + 0.5
    return Image.fromarray(sr if channels == 3 else sr[..., 0])


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    model_path, input_path, output_path = sys.argv[1:]
    with Image.open(input_path) as source:
        upright = ImageOps.exif_transpose(source)
    upscale_image(Path(model_path).read_bytes(), upright).save(output_path)
