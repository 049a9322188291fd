"""Color spaces that a file gives by code points (ITU-T H.273) or parameters, not by a profile."""

from dataclasses import dataclass

import numpy as np

_D65 = (0.3127, 0.3290)
_ILLUMINANT_C = (0.310, 0.316)
# The x and y of white, red, green and blue, by ColourPrimaries. 2 is "unspecified".
_CHROMATICITIES: dict[int, tuple[float, ...]] = {
    **dict.fromkeys((1, 2), (*_D65, 0.640, 0.330, 0.300, 0.600, 0.150, 0.060)),
    4: (*_ILLUMINANT_C, 0.670, 0.330, 0.210, 0.710, 0.140, 0.080),
    5: (*_D65, 0.640, 0.330, 0.290, 0.600, 0.150, 0.060),
    **dict.fromkeys((6, 7), (*_D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070)),
    8: (*_ILLUMINANT_C, 0.681, 0.319, 0.243, 0.692, 0.145, 0.049),
    9: (*_D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060),
    12: (*_D65, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060),
    22: (*_D65, 0.630, 0.340, 0.295, 0.605, 0.155, 0.077),
}
SRGB_CHROMATICITIES = _CHROMATICITIES[1]
# The decoding exponent, by TransferCharacteristics. None is the sRGB curve, with which browsers
# also display the BT.709 family.
_GAMMAS: dict[int, float | None] = {
    **dict.fromkeys((1, 2, 6, 7, 11, 12, 13, 14, 15)),
    4: 2.2,
    5: 2.8,
    8: 1.0,
    17: 2.6,
}
_HDR_NAMES = {16: "PQ", 18: "HLG"}
_CURVE_LENGTH = 1024


@dataclass(frozen=True)
class ColorSpace:
    """
    Attributes:
        chromaticities: The x and y of white, red, green and blue.
        gamma: The decoding exponent, or None for the sRGB curve.
        code_points: ColourPrimaries and TransferCharacteristics, if the file gave them.
        is_full_range: False if black and white are at 16 and 235 of 255.
    """

    chromaticities: tuple[float, ...] = SRGB_CHROMATICITIES
    gamma: float | None = None
    code_points: tuple[int, int] | None = None
    is_full_range: bool = True

    @property
    def hdr_name(self) -> str | None:
        """ "PQ" or "HLG", which an ICC profile can't describe. None for SDR."""
        return _HDR_NAMES.get(self.code_points[1]) if self.code_points else None

    @property
    def is_srgb(self) -> bool:
        return (
            self.gamma is None
            and self.is_full_range
            and not self.hdr_name
            and np.allclose(self.chromaticities, SRGB_CHROMATICITIES, atol=1e-3)
        )

    def create_icc_profile(self, is_gray: bool) -> bytes | None:
        """An equivalent profile. None for sRGB, which needs none, and for HDR."""
        if self.is_srgb or self.hdr_name:
            return None
        import imagecodecs

        levels = np.linspace(0, 1, _CURVE_LENGTH, dtype=np.float32)
        if not self.is_full_range:
            levels = ((levels * 255 - 16) / 219).clip(0, 1)
        if self.gamma is None:
            curve = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
        else:
            curve = levels**self.gamma
        return imagecodecs.cms_profile(
            "gray" if is_gray else "rgb",
            whitepoint=self.chromaticities[:2],
            primaries=None if is_gray else self.chromaticities[2:],
            transferfunction=curve,
        )


ADOBE_RGB = ColorSpace((*_D65, 0.640, 0.330, 0.210, 0.710, 0.150, 0.060), 563 / 256)


def convert_code_points(
    primaries: int, transfer: int, is_full_range: bool = True
) -> ColorSpace | None:
    """None if either code point is unknown."""
    if primaries not in _CHROMATICITIES or transfer not in _GAMMAS.keys() | _HDR_NAMES.keys():
        return None
    code_points = int(primaries), int(transfer)
    return ColorSpace(_CHROMATICITIES[primaries], _GAMMAS.get(transfer), code_points, is_full_range)


def convert_png_parameters(
    encoding_gamma: float | None, chromaticities: tuple[float, ...] | None
) -> ColorSpace:
    """The color space of a PNG's gAMA and cHRM values. Degenerate values are ignored."""
    gamma = 1 / encoding_gamma if encoding_gamma and 0.1 <= encoding_gamma <= 10 else None
    if not chromaticities or not _is_valid_gamut(chromaticities):
        chromaticities = SRGB_CHROMATICITIES
    # Encoders write a gamma of 1/2.2 for sRGB.
    if gamma and abs(gamma - 2.2) < 0.03 and ColorSpace(chromaticities).is_srgb:
        gamma = None
    return ColorSpace(chromaticities, gamma)


def _is_valid_gamut(chromaticities: tuple[float, ...]) -> bool:
    if len(chromaticities) != 8 or max(chromaticities) > 1 or min(chromaticities[:2]) < 0.1:
        return False
    primaries = np.reshape(chromaticities[2:], (3, 2))
    return bool(abs(np.linalg.det(primaries[1:] - primaries[0])) > 1e-3)
