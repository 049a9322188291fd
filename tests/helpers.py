import socket
import struct
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from mscsr_tf.imaging.sample_images import get_sample_image_path

ROOT = Path(__file__).parents[1]
TINY = ["--width", "8", "--depth", "1", "--patch", "12", "--batch-size", "8"]


def load_photo_crop(height, width, top=60, left=120):
    """A uint8 RGB crop of a real photo."""
    with Image.open(get_sample_image_path("astronaut.png")) as image:
        return np.array(image.crop((left, top, left + width, top + height)))


def create_noise(*shape, dtype=np.uint8, seed=0):
    return np.random.default_rng(seed).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def save_image(pixels, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def load_image(path):
    with Image.open(path) as image:
        return np.array(image)


def compute_absolute_difference(a, b):
    assert a.shape == b.shape
    return np.abs(np.subtract(a, b, dtype=np.float64))


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def create_png_with_size(width, height):
    """A truncated PNG whose header declares any size."""

    def encode_chunk(name, content):
        checksum = struct.pack(">I", zlib.crc32(name + content))
        return struct.pack(">I", len(content)) + name + content + checksum

    header = encode_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + encode_chunk(b"IDAT", b"x") + encode_chunk(b"IEND", b"")


def create_random_network(architecture, seed=0):
    """A network in which every weight matters, unlike a fresh one."""
    from mscsr_tf.models.builder import build_network

    network = build_network(architecture)
    rng = np.random.default_rng(seed)
    for weight in network.weights:
        values = rng.normal(0, 0.02, weight.shape)
        if len(weight.shape) == 4:
            gain = 0.1 if "reconstruction" in weight.path else 0.6
            values = rng.normal(0, gain / np.sqrt(np.prod(weight.shape[:3])), weight.shape)
        elif weight.name in ("gamma", "moving_variance"):
            values = rng.uniform(0.7, 1.3, weight.shape)
        weight.assign(values)
    return network


def create_vgg16_tensors(width=8, dtype=np.float32):
    """Random OIHW kernels and biases under timm's VGG16 keys, `width` channels in every layer."""
    rng = np.random.default_rng(0)
    tensors = {}
    for index in (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28):
        shape = (width, width if index else 3, 3, 3)
        tensors[f"features.{index}.weight"] = rng.normal(0, np.sqrt(2 / 9 / shape[1]), shape)
        tensors[f"features.{index}.bias"] = rng.normal(0, 0.05, width)
    return {key: tensor.astype(dtype) for key, tensor in tensors.items()}
