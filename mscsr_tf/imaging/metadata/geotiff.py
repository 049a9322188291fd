"""GeoTIFF's mapping from pixels to coordinates (OGC 19-008), and GDAL's RPC tag."""

import numpy as np

from mscsr_tf.imaging.metadata import ifd
from mscsr_tf.imaging.metadata.geometry import Scaling

_PIXEL_SCALE, _TIEPOINTS, _TRANSFORMATION, _KEY_DIRECTORY, _RPC = 33550, 33922, 34264, 34735, 50844
NODATA_TAG = 42113
TAGS = {_PIXEL_SCALE, _TIEPOINTS, _TRANSFORMATION, _KEY_DIRECTORY, 34736, 34737, _RPC}

_RASTER_TYPE_KEY, _PIXEL_IS_POINT = 1025, 2
_RPC_VALUE_COUNT = 92
# The indices of SAMP_OFF and LINE_OFF, and of SAMP_SCALE and LINE_SCALE.
_RPC_OFFSETS, _RPC_SCALES = [3, 2], [8, 7]


def read_nodata(tags: ifd.Directory) -> float | None:
    text = ifd.get_data(tags, NODATA_TAG).strip(b"\0 ")
    try:
        return float(text.replace(b",", b"."))
    except ValueError:
        return None


def scale_geotiff(tags: ifd.Directory, scaling: Scaling) -> ifd.Directory:
    """Return `tags` for the same ground extent."""
    factors = np.array([scaling.x, scaling.y])
    # Coordinates that count from the first pixel's center shift with the pixel size.
    center_shift = (factors - 1) / 2
    shift = center_shift if _is_pixel_is_point(tags) else np.zeros(2)
    scaled = dict(tags)
    for tag in tags.keys() & {_PIXEL_SCALE, _TIEPOINTS, _TRANSFORMATION, _RPC}:
        values = np.array(tags[tag].values, np.float64)
        if tag == _PIXEL_SCALE and len(values) >= 2:
            values[:2] /= factors
        elif tag == _TIEPOINTS and len(values) % 6 == 0:
            points = values.reshape(-1, 6)
            points[:, :2] = points[:, :2] * factors + shift
        elif tag == _TRANSFORMATION and len(values) == 16:
            matrix = values.reshape(4, 4)
            matrix[:, :2] /= factors
            matrix[:, 3] -= matrix[:, :2] @ shift
        elif tag == _RPC and len(values) == _RPC_VALUE_COUNT:
            values[_RPC_OFFSETS] = values[_RPC_OFFSETS] * factors + center_shift
            values[_RPC_SCALES] *= factors
        scaled[tag] = ifd.create_entry(ifd.DOUBLE, values.tolist())
    return scaled


def _is_pixel_is_point(tags: ifd.Directory) -> bool:
    keys = tags[_KEY_DIRECTORY].values if _KEY_DIRECTORY in tags else []
    return any(
        keys[start : start + 4] == [_RASTER_TYPE_KEY, 0, 1, _PIXEL_IS_POINT]
        for start in range(4, len(keys), 4)
    )
