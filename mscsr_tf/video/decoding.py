"""Decoding of a video stream, with detection of damage and repair of missing timestamps."""

from collections.abc import Callable, Iterator
from pathlib import Path

import av
from av.container import InputContainer

from mscsr_tf.errors import InputError
from mscsr_tf.video.demuxing import (
    has_arbitrary_clock,
    is_truncated,
    iter_packets,
    select_video_stream,
)

_DEFAULT_FRAME_RATE = 25
# Only libvpx decodes the alpha channel that WebM stores beside these codecs' packets.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}


def format_timestamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(max(seconds, 0) * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


class VideoReader:
    """Reads the main video stream of `container`, which was opened from `path`.

    Args:
        on_damage: Receives a message for the first damage to each stream, after which reading
            continues. Without it, damage raises `InputError`.
    """

    def __init__(
        self, container: InputContainer, path: Path, on_damage: Callable[[str], None] | None
    ) -> None:
        self.container = container
        self.stream = select_video_stream(container)
        self.decoder = self.stream.cctx
        has_alpha = any(key.lower() == "alpha_mode" for key in self.stream.metadata)
        if has_alpha and self.decoder.name in _ALPHA_DECODERS:
            self.decoder = av.Codec(_ALPHA_DECODERS[self.decoder.name], "r").create("video")
        elif self.decoder.name == "hevc":
            # This decoder sets no error flag on frames, and by default skips invalid slices.
            self.decoder.options["err_detect"] = "explode"
            if on_damage:
                self.decoder.options["flags"] = "+output_corrupt"
        # Frame threads would report an error several packets late.
        self.decoder.thread_type = "SLICE"
        self.frame_rate = self.stream.guessed_rate or av.AVRational(_DEFAULT_FRAME_RATE)
        self._path = path
        self._on_damage = on_damage
        self._damaged_stream_indices: set[int] = set()
        self._previous_frame: av.VideoFrame | None = None

    def iter_frames(self, on_other_packet: Callable[[av.Packet], None]) -> Iterator[av.VideoFrame]:
        """Yield frames whose timestamps increase, in the stream's time base."""
        # Each packet is decoded when the next is read, to tell the last from the others.
        previous_packet = None
        for packet in self._iter_packets():
            if packet.stream_index != self.stream.index:
                on_other_packet(packet)
                continue
            if previous_packet:
                yield from self._decode_packet(previous_packet)
            previous_packet = packet
        # A broadcast recording, or one file of a DVD title, normally ends within a frame.
        may_be_incomplete = has_arbitrary_clock(self.container)
        if previous_packet:
            yield from self._decode_packet(previous_packet, may_be_incomplete)
        yield from self._decode_packet(None, may_be_incomplete)
        if is_truncated(self.container, self._path):
            self.report_damage(self.stream, cause="is truncated")
        if self._previous_frame is None:
            raise InputError(f"video stream {self.stream.index} has no frame that can be decoded.")

    def report_damage(
        self, stream: av.stream.Stream, pts: int | None = None, cause: str = "is damaged"
    ) -> None:
        """`pts` is in the time base of `stream`. It defaults to that of the last decoded frame."""
        if pts is not None:
            seconds = float(pts * stream.time_base)
        else:
            seconds = (self._previous_frame.time or 0) if self._previous_frame else 0
        message = f"{stream.type} stream {stream.index} {cause} at {format_timestamp(seconds)}"
        if not self._on_damage:
            raise InputError(f"{message}. --allow-damage upscales what can be decoded.")
        if stream.index not in self._damaged_stream_indices:
            self._damaged_stream_indices.add(stream.index)
            self._on_damage(message)

    def _iter_packets(self) -> Iterator[av.Packet]:
        try:
            yield from iter_packets(self.container)
        # PyAV passes on the errors of the file object, as when an index holds an invalid offset.
        except (av.FFmpegError, OSError, OverflowError):
            self.report_damage(self.stream)

    def _decode_packet(
        self, packet: av.Packet | None, may_be_incomplete: bool = False
    ) -> Iterator[av.VideoFrame]:
        try:
            frames = self.decoder.decode(packet)
        except av.FFmpegError:
            # A broadcast recording starts with packets that refer to frames before it.
            has_started = self._previous_frame or (packet and packet.is_keyframe)
            if has_started and not may_be_incomplete:
                self.report_damage(self.stream, packet.pts if packet else None)
            return
        for frame in frames:
            self._repair_timestamp(frame)
            if frame.is_corrupt or frame.decode_error_flags:
                if may_be_incomplete:
                    continue
                self.report_damage(self.stream, frame.pts)
            self._previous_frame = frame
            yield frame

    def _repair_timestamp(self, frame: av.VideoFrame) -> None:
        """AVI and MPEG-PS omit some timestamps, and elementary streams omit all."""
        pts = frame.best_effort_timestamp
        frame.time_base = self.stream.time_base
        if frame.duration <= 0:
            frame.duration = max(1, round(1 / float(self.frame_rate * self.stream.time_base)))
        previous = self._previous_frame
        if previous is None or previous.pts is None:
            frame.pts = pts or 0
        elif pts is None:
            frame.pts = previous.pts + previous.duration
        else:
            frame.pts = max(pts, previous.pts + 1)
