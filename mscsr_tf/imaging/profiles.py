"""Conversion of pixels to sRGB, for outputs that can't describe another color space."""

import io

import numpy as np

from mscsr_tf.errors import InputError
from mscsr_tf.imaging.image import Raster


def convert_to_srgb(raster: Raster) -> Raster:
    """An 8-bit raster, with no extra bands, that looks the same without a profile."""
    validate_displayable(raster)
    raster = raster.to_8_bits()
    metadata = raster.metadata.without_color_space()
    profile = raster.metadata.resolve_icc_profile(raster.color_mode == "L")
    if not profile and raster.color_mode != "CMYK":
        return Raster(raster.pixels[..., : len(raster.mode)], raster.mode, metadata)
    from PIL import ImageCms

    image = raster.without_alpha().to_pillow()
    if profile:
        # The header names the profile's color space. Some gray files embed an RGB profile.
        if image.mode == "L" and profile[16:20] == b"RGB ":
            image = image.convert("RGB")
        srgb = ImageCms.createProfile("sRGB")
        try:
            converted = ImageCms.profileToProfile(
                image, io.BytesIO(profile), srgb, outputMode="RGB"
            )
        except ImageCms.PyCMSError as error:
            raise InputError("its color profile is damaged, and can't be applied.") from error
        image = converted or image
    pixels = np.dstack([np.asarray(image.convert("RGB")), raster.alpha])
    return Raster(pixels, "RGBA" if raster.has_alpha else "RGB", metadata)


def remove_profile(raster: Raster) -> tuple[Raster, list[str]]:
    """For an 8-bit format with no profile: the sRGB raster, and the name of what was lost."""
    has_profile = bool(raster.metadata.resolve_icc_profile())
    return convert_to_srgb(raster), ["color profile (converted to sRGB)"] * has_profile


def validate_displayable(raster: Raster) -> None:
    """Refuse HDR that has no fallback profile, where its code points would be ignored."""
    if raster.metadata.hdr_name and not raster.metadata.icc_profile:
        raise InputError(
            f"HDR ({raster.metadata.hdr_name}) would lose its brightness: save it as SDR first."
        )
