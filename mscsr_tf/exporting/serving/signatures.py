"""The `serving_default` and `encoded` signatures."""

from collections.abc import Callable
from functools import partial

import keras
import tensorflow as tf

from mscsr_tf.exporting.inference_graph import INPUT_CHANNELS, InferenceGraph
from mscsr_tf.exporting.serving.bands import UpscaleBatch, map_bands
from mscsr_tf.exporting.serving.image_headers import HEADER_DTYPES, ImageHeader, read_header
from mscsr_tf.exporting.serving.png_chunks import insert_chunks
from mscsr_tf.exporting.serving.transparency import upscale_with_alpha
from mscsr_tf.imaging.color import LUMA_WEIGHTS
from mscsr_tf.specs.model_card import ModelCard
from mscsr_tf.specs.tflite_metadata import ModelInfo


def create_signatures(
    network: keras.Model, card: ModelCard, input_kind: str
) -> dict[str, tf.types.experimental.PolymorphicFunction]:
    """The signatures by name. `input_kind` sets the channels of `serving_default` alone."""
    upscalers = {kind: _create_upscaler(network, card, kind) for kind in {"rgb", input_kind}}
    image_spec = tf.TensorSpec([None, None, None, INPUT_CHANNELS[input_kind]], tf.uint8, "image")

    @tf.function(input_signature=[image_spec], autograph=False)
    def serving_default(image: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"upscaled": upscalers[input_kind](image)}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "image_bytes")], autograph=False)
    @tf.autograph.experimental.do_not_convert  # `tf.map_fn` ignores `autograph=False`.
    def encoded(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        # Every header is checked before any pixels are decoded.
        headers = tf.map_fn(read_header, image_bytes, fn_output_signature=HEADER_DTYPES)
        png_bytes = tf.map_fn(
            lambda file: _upscale_file(upscalers["rgb"], *file),
            (image_bytes, headers),
            fn_output_signature=tf.string,
            parallel_iterations=1,
        )
        return {"png_bytes": png_bytes}

    return {"serving_default": serving_default, "encoded": encoded}


def _create_upscaler(network: keras.Model, card: ModelCard, input_kind: str) -> UpscaleBatch:
    graph = InferenceGraph(network, card.int8_ranges, input_kind=input_kind)
    info = ModelInfo.from_card(card, "float32")
    shape = [None, None, None, graph.channels]
    # A function of its own, so that the file holds the weights once.
    run_graph = tf.function(graph.__call__, input_signature=[tf.TensorSpec(shape)], autograph=False)

    def upscale_batch(images: tf.Tensor) -> tf.Tensor:
        gain = images.dtype.max // 255
        is_gray = tf.reduce_all(images == images[..., :1], axis=[1, 2, 3], keepdims=True)

        def upscale_band(band: tf.Tensor) -> tf.Tensor:
            sr = run_graph(tf.ensure_shape(tf.cast(band, tf.float32) / gain, shape))
            if info.channels == 3:
                sr = _keep_gray(sr, is_gray)
            return tf.cast(sr * gain + 0.5, images.dtype)

        upscaled = map_bands(upscale_band, images, info.tile**2, info.margin, info.scale)
        return tf.ensure_shape(upscaled, shape)

    return upscale_batch


def _keep_gray(sr: tf.Tensor, is_gray: tf.Tensor) -> tf.Tensor:
    """Take the luma of the images that were gray, which an RGB network would tint."""
    return tf.cond(
        tf.reduce_any(is_gray),
        lambda: tf.where(is_gray, tf.tensordot(sr, LUMA_WEIGHTS[:, None].astype("f4"), 1), sr),
        lambda: sr,
    )


def _upscale_file(upscale_rgb: UpscaleBatch, content: tf.Tensor, header: ImageHeader) -> tf.Tensor:
    """A PNG file with the channels, bit depth and color space of `content`."""

    def upscale_to_png(decode: Callable[..., tf.Tensor]) -> tf.Tensor:
        pixels = tf.cond(
            header.has_alpha,
            lambda: decode(content, channels=4),
            lambda: decode(content, channels=3),
        )
        lr = _apply_exif_orientation(pixels, header.orientation)[None]
        sr = upscale_with_alpha(upscale_rgb, lr)[0]
        # Of R, G, B and alpha, a gray image needs the last two.
        sr = sr[..., tf.where(header.is_gray, 2, 0) :]
        return tf.io.encode_png(sr, compression=1)

    png = tf.cond(
        header.is_16_bit,
        lambda: upscale_to_png(partial(tf.io.decode_png, dtype=tf.uint16)),
        lambda: upscale_to_png(_decode_8_bit),
    )
    return insert_chunks(png, header.color_chunks)


def _decode_8_bit(content: tf.Tensor, channels: int) -> tf.Tensor:
    # The op reads PNG too. Its default JPEG arithmetic gives other pixels than Pillow's.
    return tf.io.decode_jpeg(content, channels=channels, dct_method="INTEGER_ACCURATE")


def _apply_exif_orientation(pixels: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    def is_one_of(*values: int) -> tf.Tensor:
        return tf.reduce_any(orientation == values)

    pixels = tf.transpose(pixels, tf.where(is_one_of(5, 6, 7, 8), [1, 0, 2], [0, 1, 2]))
    reversed_axes = tf.where([is_one_of(3, 4, 7, 8), is_one_of(2, 3, 6, 7)])[:, 0]
    return tf.ensure_shape(tf.reverse(pixels, reversed_axes), [None] * 3)
