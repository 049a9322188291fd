"""Builders of image files, and the independent programs that check them."""

import io
import json
import shutil
import struct
import subprocess
import zlib

import numpy as np
import pytest
import tifffile
from helpers import load_photo_crop
from PIL import Image, ImageCms

from mscsr_tf.imaging.formats import FORMATS
from mscsr_tf.imaging.image import Raster
from mscsr_tf.imaging.reading import read_image, select_output_format
from mscsr_tf.imaging.writing import write_image

SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def scale_raster(raster, factor=2):
    """Repeat each pixel, and update the metadata as the upscaler does."""
    pixels = raster.pixels.repeat(factor, 0).repeat(factor, 1)
    metadata = raster.metadata.with_size(raster.size, pixels.shape[1::-1])
    return Raster(pixels, raster.mode, metadata)


def encode_raster(raster, format_key, quality=None):
    """The file's content, and the names of what it lacks."""
    omitted = write_image(raster, file := io.BytesIO(), FORMATS[format_key], quality)
    return file.getvalue(), omitted


def scale_file(content, format_key=None, quality=None):
    keys = {format: key for key, format in FORMATS.items()}
    format_key = format_key or keys[select_output_format(content)]
    return encode_raster(scale_raster(read_image(content)), format_key, quality)


def encode_with_pillow(format_name, pixels=None, **options):
    image = Image.fromarray(load_photo_crop(24, 40) if pixels is None else pixels)
    image.save(file := io.BytesIO(), format_name, **options)
    return file.getvalue()


def open_with_pillow(content):
    return Image.open(io.BytesIO(content))


def encode_with_tifffile(*arrays, **options):
    tifffile.imwrite(file := io.BytesIO(), *arrays, **options)
    return file.getvalue()


def open_with_tifffile(content):
    return tifffile.TiffFile(io.BytesIO(content))


def pack_png_chunk(type, data):
    return struct.pack(">I4s", len(data), type) + data + struct.pack(">I", zlib.crc32(type + data))


def create_png(*chunks, pixels=None):
    content = encode_with_pillow("PNG", pixels)
    return content[:33] + b"".join(pack_png_chunk(*chunk) for chunk in chunks) + content[33:]


def pack_jpeg_segment(marker, payload):
    return struct.pack(">BBH", 0xFF, marker, len(payload) + 2) + payload


def create_jpeg(*segments):
    return encode_with_pillow("JPEG", extra=b"".join(pack_jpeg_segment(*s) for s in segments))


def create_exif(tags):
    exif = Image.Exif()
    exif.update(tags)
    return exif.tobytes()


def compute_srgb_pixels(content):
    """The appearance of a file, by Pillow and its embedded profile."""
    image = open_with_pillow(content)
    if profile := image.info.get("icc_profile"):
        srgb = ImageCms.createProfile("sRGB")
        image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
    return np.asarray(image.convert("RGB"))


def run_program(*arguments, stdin=None):
    if not shutil.which(arguments[0]):
        pytest.skip(f"needs {arguments[0]}")
    return subprocess.run(arguments, input=stdin, capture_output=True, check=True).stdout


def read_with_exiftool(*paths):
    """One dictionary of numeric tag values per file."""
    return json.loads(run_program("exiftool", "-json", "-n", *paths))
