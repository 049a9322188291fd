"""GIF. Pillow does the LZW coding of each frame; the blocks around the frames are handled here."""

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
from PIL import GifImagePlugin, Image

from mscsr_tf.errors import InputError
from mscsr_tf.imaging.image import Raster
from mscsr_tf.imaging.metadata import Metadata
from mscsr_tf.imaging.profiles import convert_to_srgb
from mscsr_tf.video.animations.animation import (
    LOOP_FOREVER,
    Animation,
    Disposal,
    Patch,
    composite_patches,
    find_changed_rectangle,
)
from mscsr_tf.video.animations.frame_store import FrameStore
from mscsr_tf.video.animations.palette import COLOR_COUNT, Palette

_SCREEN_HEADER_BYTES = 13
_GRAPHIC_CONTROL = b"!\xf9\x04"
_KEEP_METHOD, _CLEAR_METHOD, _RESTORE_METHOD = 1, 2, 3
_DISPOSALS = {_CLEAR_METHOD: Disposal.CLEAR, _RESTORE_METHOD: Disposal.RESTORE}
_TRANSPARENT_INDEX = COLOR_COUNT
_PALETTE_SAMPLE_COUNT = 500_000
_MAX_UINT16 = 2**16 - 1


@dataclass(frozen=True)
class _StoredFrame:
    """A graphic control extension, if any, and the image block that follows it."""

    control: bytes
    block: bytes


def read_gif(content: bytes, image: Image.Image, metadata: Metadata) -> Animation:
    # The file counts the repetitions after the first play, and omits the count if there is none.
    repetition_count = image.info.get("loop")
    play_count = LOOP_FOREVER if repetition_count == 0 else (repetition_count or 0) + 1
    header = content[: _SCREEN_HEADER_BYTES + _get_palette_size(content[10])]
    patches = (_decode_patch(header, frame, image.size) for frame in _iter_frames(content, header))
    return Animation(composite_patches(patches, image.size, metadata), play_count)


def _get_palette_size(flags: int) -> int:
    return 3 << (flags & 7) + 1 if flags & 0x80 else 0


def _iter_frames(content: bytes, header: bytes) -> Iterator[_StoredFrame]:
    position, control = len(header), b""
    while (introducer := content[position : position + 1]) not in (b";", b""):
        start = position
        if introducer not in (b"!", b","):
            position += 1
            continue
        position += 2 if introducer == b"!" else 11 + _get_palette_size(content[position + 9])
        while content[position]:
            position += content[position] + 1
        position += 1
        if introducer == b",":
            yield _StoredFrame(control, content[start:position])
            control = b""
        elif content.startswith(_GRAPHIC_CONTROL, start):
            control = content[start:position]


def _decode_patch(header: bytes, frame: _StoredFrame, canvas_size: tuple[int, int]) -> Patch:
    left, top, width, height = struct.unpack_from("<4H", frame.block, 1)
    if width * height > 4 * canvas_size[0] * canvas_size[1]:
        raise InputError(f"a frame of {width}x{height} is far larger than the animation.")
    flags, centiseconds = struct.unpack_from("<BH", frame.control, 3) if frame.control else (0, 0)
    pixels = np.zeros((height, width, 4), np.uint8)
    if pixels.size:
        screen = header[:6] + struct.pack("<2H", width, height) + header[10:]
        still = screen + frame.control + b",\0\0\0\0" + frame.block[5:] + b";"
        with Image.open(io.BytesIO(still), formats=["GIF"]) as image:
            pixels = np.asarray(image.convert("RGBA"))
    disposal = _DISPOSALS.get(flags >> 2 & 7, Disposal.KEEP)
    return Patch(pixels, left, top, 10 * centiseconds, disposal, is_blended=True)


def write_gif(frames: FrameStore, play_count: int, file: BinaryIO, quality: int | None) -> None:
    """Write `frames` with one global palette. A pixel is transparent below an alpha of one half."""
    palette = Palette(_sample_colors(frames))
    first_raster = frames[0].raster
    file.write(b"GIF89a" + struct.pack("<2H3B", *first_raster.size, 0xF7, _TRANSPARENT_INDEX, 0))
    file.write(palette.colors.tobytes().ljust(3 * 256, b"\0"))
    if play_count != 1:
        repetition_count = 0 if play_count == LOOP_FOREVER else min(play_count - 1, _MAX_UINT16)
        file.write(b"!\xff\x0bNETSCAPE2.0" + struct.pack("<BBHB", 3, 1, repetition_count, 0))
    if comment := b"\n".join(first_raster.metadata.comments):
        blocks = (comment[start : start + 255] for start in range(0, len(comment), 255))
        file.writelines([b"!\xfe", *(bytes([len(block)]) + block for block in blocks), b"\0"])

    previous_indices, elapsed_milliseconds, elapsed_centiseconds = None, 0.0, 0
    for frame in frames:
        colors, is_visible = _split_visible_colors(frame.raster)
        indices = np.where(is_visible, palette.find_indices(colors), _TRANSPARENT_INDEX)
        rows, columns = find_changed_rectangle(indices, previous_indices)
        patch = indices[rows, columns]
        if previous_indices is not None:
            patch = np.where(patch == previous_indices[rows, columns], _TRANSPARENT_INDEX, patch)
        # Rounding the elapsed time, not each duration, keeps the total.
        elapsed_milliseconds += frame.milliseconds
        centiseconds = min(round(elapsed_milliseconds / 10) - elapsed_centiseconds, _MAX_UINT16)
        elapsed_centiseconds += centiseconds
        options = {"duration": 10 * centiseconds, "disposal": _KEEP_METHOD}
        if frames.is_transparent or previous_indices is not None:
            options["transparency"] = _TRANSPARENT_INDEX
        if frames.is_transparent:
            # A pixel can become transparent only if the previous frame is cleared.
            options["disposal"] = _CLEAR_METHOD
        else:
            previous_indices = indices
        offset = columns.start, rows.start
        file.writelines(GifImagePlugin.getdata(Image.fromarray(patch), offset, **options))
    file.write(b";")


def _split_visible_colors(raster: Raster) -> tuple[np.ndarray, np.ndarray]:
    """sRGB `[H,W,3]`, since GIF holds no profile, and the `[H,W]` mask of its visible pixels."""
    raster = convert_to_srgb(raster)
    shape = raster.pixels.shape[:2]
    is_visible = raster.alpha[..., 0] >= 128 if raster.has_alpha else np.ones(shape, bool)
    return np.broadcast_to(raster.color, (*shape, 3)), is_visible


def _sample_colors(frames: FrameStore) -> np.ndarray:
    rng = np.random.default_rng(0)
    sample_count = max(_PALETTE_SAMPLE_COUNT // len(frames), 1)
    samples = []
    for frame in frames:
        colors, is_visible = _split_visible_colors(frame.raster)
        positions = np.flatnonzero(is_visible)
        if len(positions) > sample_count:
            positions = positions[rng.integers(len(positions), size=sample_count)]
        samples.append(colors[np.unravel_index(positions, is_visible.shape)])
    return np.concatenate(samples)
