"""Reading of animations as whole frames."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from PIL import Image

from mscsr_tf.errors import InputError, format_error
from mscsr_tf.imaging.image import convert_pillow_pixels
from mscsr_tf.imaging.metadata import Metadata
from mscsr_tf.imaging.reading import read_first_frame
from mscsr_tf.video.animations import avif
from mscsr_tf.video.animations.animation import Animation, Frame
from mscsr_tf.video.animations.apng import read_apng
from mscsr_tf.video.animations.gif import read_gif

ANIMATION_FORMAT_NAMES = ("GIF", "PNG", "WEBP", "AVIF")


def read_animation(content: bytes) -> Animation:
    """Decode the frames of an animated GIF, PNG, WebP or AVIF lazily, in display orientation.

    Raises:
        InputError: The file is damaged. Iterating over the frames may raise it too.
    """
    with _report_damage("the header"):
        image = Image.open(io.BytesIO(content), formats=ANIMATION_FORMAT_NAMES)
        metadata = read_first_frame(content).metadata
        if image.format == "GIF":
            animation = read_gif(content, image, metadata)
        elif image.format == "PNG":
            animation = read_apng(content, image, metadata)
        elif image.format == "WEBP":
            frames = _iter_pillow_frames(image, metadata)
            animation = Animation(frames, image.info["loop"])
        else:
            animation = Animation(
                _iter_pillow_frames(image, metadata), avif.read_play_count(content)
            )
    return replace(animation, frames=_iter_upright_frames(animation.frames))


def _iter_pillow_frames(image: Image.Image, metadata: Metadata) -> Iterator[Frame]:
    for index in range(getattr(image, "n_frames", 1)):
        image.seek(index)
        raster = convert_pillow_pixels(image, metadata)
        yield Frame(raster, image.info.get("duration", 0))


def _iter_upright_frames(frames: Iterable[Frame]) -> Iterator[Frame]:
    iterator, frame_number = iter(frames), 1
    while True:
        with _report_damage(f"frame {frame_number}"):
            frame = next(iterator, None)
        if frame is None:
            return
        yield replace(frame, raster=frame.raster.apply_orientation())
        frame_number += 1


@contextmanager
def _report_damage(location: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    # Decoders report damage with errors of nearly every class.
    except Exception as error:
        raise InputError(f"{location} is damaged ({format_error(error)}).") from error
