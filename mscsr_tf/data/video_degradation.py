"""Compression of short luma clips with video codecs, for `--degradation video`."""

from fractions import Fraction

import numpy as np

# On the scale of x264's CRF, from visually lossless to heavily compressed.
_CRF_RANGE = (18, 38)
# Per pixel, HEVC takes about 2.5 times the CPU time of H.264, and VP9 1.4 times.
_CODEC_PROBABILITIES = {"h264": 0.7, "hevc": 0.12, "vp9": 0.18}
_ENCODERS = {"h264": "libx264", "hevc": "libx265", "vp9": "libvpx-vp9"}
# In 360p pans, x264's mean quantizer (QP) for P frames is within this distance of the CRF.
_MAX_QP_OFFSET = 3
# H.264 QPs, and the VP9 quantizers that give about the same PSNR.
_H264_QPS, _VP9_QUANTIZERS = (15, 22, 40, 41), (5, 15, 49, 51)
# x265 is not deterministic on frames that are only one coding tree unit wide.
_MIN_FRAME_SIZE = 64
_FRAME_RATE = 30


def compress_clip(frames: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Encode and decode uint8 luma `frames` of shape [T, H, W], with a random codec and quality.

    The pixel values reach the codec unchanged, whatever their range. The result has the same shape
    and dtype, and depends only on `frames` and the state of `rng`.
    """
    codec = str(rng.choice(list(_CODEC_PROBABILITIES), p=list(_CODEC_PROBABILITIES.values())))
    crf = rng.uniform(*_CRF_RANGE)
    qp = round(crf + rng.uniform(-_MAX_QP_OFFSET, _MAX_QP_OFFSET))
    return _encode_and_decode(frames, codec, _create_encoder_options(codec, crf, qp))


def _create_encoder_options(codec: str, crf: float, qp: int) -> dict[str, str]:
    """Select the fastest preset that has deblocking and subpixel motion compensation."""
    if codec == "h264":
        # Five frames get quantizers about one step above those of a 360p clip of 30 frames.
        return {"preset": "veryfast", "crf": f"{crf - 1:.1f}"}
    if codec == "hevc":
        parameters = f"qp={qp}:ipratio=1.2:pools=none:frame-threads=1:info=0:log-level=none"
        return {"preset": "ultrafast", "x265-params": parameters}
    quantizer = str(round(np.interp(qp, _H264_QPS, _VP9_QUANTIZERS)))
    return {
        "deadline": "realtime",
        "cpu-used": "8",
        "lag-in-frames": "0",
        **dict.fromkeys(("crf", "qmin", "qmax"), quantizer),
    }


def _encode_and_decode(frames: np.ndarray, codec: str, options: dict[str, str]) -> np.ndarray:
    import av

    _, height, width = frames.shape
    coded_height, coded_width = (max(size + size % 2, _MIN_FRAME_SIZE) for size in (height, width))
    padding = ((0, 0), (0, coded_height - height), (0, coded_width - width))
    # 4:2:0 frames with neutral chroma: the two chroma planes follow the luma rows.
    yuv_frames = np.full((len(frames), coded_height * 3 // 2, coded_width), 128, np.uint8)
    yuv_frames[:, :coded_height] = np.pad(frames, padding, mode="edge")

    encoder = av.Codec(_ENCODERS[codec], "w").create("video")
    encoder.width, encoder.height, encoder.pix_fmt = coded_width, coded_height, "yuv420p"
    encoder.framerate, encoder.time_base = Fraction(_FRAME_RATE), Fraction(1, _FRAME_RATE)
    encoder.options = {**options}
    decoder = av.Codec(codec, "r").create("video")
    encoder.thread_count = decoder.thread_count = 1

    packets = []
    for index, pixels in enumerate(yuv_frames):
        frame = av.VideoFrame.from_numpy_buffer(pixels, format="yuv420p")
        frame.pts = index
        packets += encoder.encode(frame)
    packets += encoder.encode(None)
    decoded = [frame for packet in (*packets, None) for frame in decoder.decode(packet)]
    return np.stack([frame.to_ndarray()[:height, :width] for frame in decoded])
