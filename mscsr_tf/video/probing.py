"""A first pass over a video file, for what must be known before the output's header is written."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import av

from mscsr_tf.errors import InputError
from mscsr_tf.video.decoding import VideoReader
from mscsr_tf.video.demuxing import open_container
from mscsr_tf.video.planes import has_alpha, is_transparent

# In AVDOVIDecoderConfigurationRecord, the offset of dv_bl_signal_compatibility_id.
_DOLBY_VISION_COMPATIBILITY_OFFSET = 7
# Enough to reach the first packet of each audio stream.
_PROBED_FRAME_COUNT = 30


@dataclass(frozen=True)
class Probe:
    """`first_packets` maps the index of each other stream to its first packet, if that is early."""

    first_frame: av.VideoFrame
    first_packets: dict[int, av.Packet]
    is_transparent: bool


def probe_video(path: Path, allow_damage: bool, check_cancelled: Callable[[], None]) -> Probe:
    first_packets: dict[int, av.Packet] = {}

    def record_packet(packet: av.Packet) -> None:
        first_packets.setdefault(packet.stream_index, packet)

    with open_container(path) as container:
        # The main pass logs the damage that is allowed.
        reader = VideoReader(container, path, (lambda message: None) if allow_damage else None)
        dolby_vision = reader.stream.cctx.coded_side_data.get("dovi_conf")
        if dolby_vision and dolby_vision[_DOLBY_VISION_COMPATIBILITY_OFFSET] == 0:
            raise InputError(
                "this Dolby Vision video has no HDR10, HLG or SDR base layer, "
                "so its colors can't be kept."
            )
        frames = reader.iter_frames(record_packet)
        first_frame = next(frames)
        # Screen recorders and ProRes 4444 write an alpha channel that is opaque throughout.
        frame_count = None if has_alpha(first_frame.format) else _PROBED_FRAME_COUNT
        for frame in chain([first_frame], islice(frames, frame_count)):
            check_cancelled()
            if is_transparent(frame):
                return Probe(first_frame, first_packets, is_transparent=True)
    return Probe(first_frame, first_packets, is_transparent=False)
