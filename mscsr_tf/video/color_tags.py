"""The color tags of video, as ITU-T H.273 code points, and its static HDR metadata."""

import struct
from dataclasses import dataclass

import av
from av.video.reformatter import ColorRange

_BT709, _UNSPECIFIED, _BT470BG, _SMPTE170M, _BT2020 = 1, 2, 5, 6, 9
_SRGB_TRANSFER = 13
_UNKNOWN_CODE_POINTS = (0, _UNSPECIFIED, 3)
_PRIMARIES_BY_SD_HEIGHT = {480: _SMPTE170M, 486: _SMPTE170M, 576: _BT470BG}


@dataclass(frozen=True)
class ColorTags:
    """Describes YCbCr frames. No field is unspecified."""

    matrix: int
    range: int
    primaries: int
    transfer: int

    def apply_to(self, frame: av.VideoFrame | av.VideoCodecContext) -> None:
        frame.colorspace, frame.color_range = self.matrix, self.range
        frame.color_primaries, frame.color_trc = self.primaries, self.transfer


def is_rgb(pixel_format: av.VideoFormat) -> bool:
    return pixel_format.is_rgb or pixel_format.has_palette


def infer_color_tags(frame: av.VideoFrame) -> ColorTags:
    """Complete the tags of `frame` with what players assume at its size.

    Players assume BT.601 for untagged SD and BT.709 for untagged HD, so an upscaled file must state
    what was implicit. For an RGB frame, the result describes its conversion to YCbCr.
    """
    name = frame.format.name
    is_sd = frame.width < 1280 and frame.height <= 576 and not is_rgb(frame.format)
    matrix, primaries, transfer = frame.colorspace, frame.color_primaries, frame.color_trc
    if matrix in _UNKNOWN_CODE_POINTS or is_rgb(frame.format):
        sd_matrix = _BT470BG if frame.height == 576 else _SMPTE170M
        matrix = _BT2020 if primaries == _BT2020 else sd_matrix if is_sd else _BT709
    if primaries in _UNKNOWN_CODE_POINTS:
        primaries = _BT2020 if matrix == _BT2020 else _BT709
        if is_sd and matrix in (_BT470BG, _SMPTE170M):
            primaries = _PRIMARIES_BY_SD_HEIGHT.get(frame.height, _BT709)
    if transfer in _UNKNOWN_CODE_POINTS:
        transfer = _SRGB_TRANSFER if is_rgb(frame.format) else _BT709
    is_full_range = frame.color_range == ColorRange.JPEG or (
        frame.color_range == ColorRange.UNSPECIFIED and name.startswith(("yuvj", "gray", "ya"))
    )
    color_range = ColorRange.JPEG if is_full_range and not is_rgb(frame.format) else ColorRange.MPEG
    return ColorTags(matrix, color_range, primaries, transfer)


def format_hdr_parameters(frame: av.VideoFrame, codec_name: str) -> list[str]:
    """The mastering display and content light level of `frame`, in the encoder's own syntax."""
    parameters = []
    if side_data := frame.side_data.get("MASTERING_DISPLAY_METADATA"):
        # AVMasteringDisplayMetadata: ten rationals, has_primaries and has_luminance.
        *terms, has_primaries, has_luminance = struct.unpack_from("22i", bytes(side_data))
        if has_primaries and has_luminance:
            values = [terms[index] / (terms[index + 1] or 1) for index in range(0, 20, 2)]
            if codec_name == "av1":
                texts = [f"{value:.5f}" for value in values]
            else:
                units = [50_000] * 8 + [10_000] * 2
                texts = [str(round(v * unit)) for v, unit in zip(values, units, strict=True)]
            display = "G({2},{3})B({4},{5})R({0},{1})WP({6},{7})L({9},{8})".format(*texts)
            key = "master-display" if codec_name == "hevc" else "mastering-display"
            parameters.append(f"{key}={display}")
    if side_data := frame.side_data.get("CONTENT_LIGHT_LEVEL"):
        key = {"hevc": "max-cll", "av1": "content-light"}.get(codec_name, "cll")
        parameters.append("{}={},{}".format(key, *struct.unpack_from("2I", bytes(side_data))))
    return parameters
