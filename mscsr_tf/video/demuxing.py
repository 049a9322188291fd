"""Opening a video file, and reading its packets."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from mscsr_tf.errors import InputError
from mscsr_tf.imaging.image import MAX_INPUT_PIXELS

_OPEN_OPTIONS = {
    # No protocol has this name, so a playlist can open neither a URL nor another file.
    "protocol_whitelist": "none",
    # In a broadcast recording, a stream's first packet can come late.
    "probesize": str(50 * 2**20),
    "analyzeduration": str(60 * av.time_base),
}
# Reads the whole file without keeping its packets.
_FULL_SCAN_OPTIONS = {"probesize": str(2**50), "analyzeduration": str(2**50), "fflags": "+nobuffer"}
# In an MPEG stream, a larger jump in seconds is a reset of the clock.
_MAX_FORWARD_JUMP, _MAX_BACKWARD_JUMP = 10, 0.5
_STILL_DEMUXER_SUFFIXES = ("_pipe", "image2", "ico", "tty", "bin", "fits")
_HEADER_BYTES = 256
_MATROSKA_SEGMENT_ID = b"\x18\x53\x80\x67"


@contextmanager
def open_container(path: Path) -> Iterator[InputContainer]:
    """Open `path` so that FFmpeg reads nothing but that file."""
    if path.exists() and not path.is_file():
        raise InputError("not a regular file.")
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"{error.strerror}.") from error
    with file:
        if not file.peek(1):
            raise InputError("the file is empty.")
        try:
            container = av.open(file, "r", container_options=_OPEN_OPTIONS)
            if container.format.name == "mpeg":
                # A DVD file lists no streams, and its first subtitle can be anywhere.
                container.close()
                file.seek(0)
                container = av.open(file, "r", container_options=_OPEN_OPTIONS | _FULL_SCAN_OPTIONS)
                container.seek(0, unsupported_byte_offset=True)
        except (av.FFmpegError, OSError, OverflowError) as error:
            raise InputError(
                "not a video that FFmpeg can open: it is damaged, incomplete, or a playlist."
            ) from error
        with container:
            yield container


def is_video_file(path: Path) -> bool:
    try:
        with open_container(path) as container:
            select_video_stream(container)
            # FFmpeg also opens still images and text as video.
            return not container.format.name.endswith(_STILL_DEMUXER_SUFFIXES)
    except InputError:
        return False


def is_cover_art(stream: av.stream.Stream) -> bool:
    return Disposition.attached_pic in stream.disposition


def select_video_stream(container: InputContainer) -> av.VideoStream:
    """The default video stream or else the largest, ignoring cover art."""
    streams = [stream for stream in container.streams.video if not is_cover_art(stream)]
    if not streams:
        raise InputError("the file has no video stream.")
    streams = [stream for stream in streams if stream.cctx]
    if not streams:
        raise InputError("FFmpeg has no decoder for its video stream.")
    stream = max(
        streams,
        key=lambda stream: (
            Disposition.default in stream.disposition,
            stream.cctx.width * stream.cctx.height,
        ),
    )
    stream.cctx.options["max_pixels"] = str(MAX_INPUT_PIXELS)
    return stream


def has_arbitrary_clock(container: InputContainer) -> bool:
    """Whether timestamps start anywhere and may reset, as in MPEG-TS and DVD files."""
    return bool(container.format.flags & av.format.Flags.ts_discont.value)


def iter_packets(container: InputContainer) -> Iterator[av.Packet]:
    """Yield each nonempty packet. An arbitrary clock is made continuous, starting from 0."""
    packets = (packet for packet in container.demux() if packet.size)
    if not has_arbitrary_clock(container):
        yield from packets
        return
    clock = _ContinuousClock(-Fraction(container.start_time or 0, av.time_base))
    for packet in packets:
        shift = round(clock.get_offset(packet) / packet.time_base)
        packet.pts = None if packet.pts is None else packet.pts + shift
        packet.dts = None if packet.dts is None else packet.dts + shift
        yield packet


class _ContinuousClock:
    """Removes clock resets. All streams get the same offset, so that they stay synchronized.

    Streams are interleaved loosely, so each keeps the old offset until its own timestamps reset.
    """

    def __init__(self, initial_offset: Fraction) -> None:
        self._latest_offset = initial_offset
        self._offsets: dict[int, Fraction] = {}
        self._end_times: dict[int, Fraction] = {}

    def get_offset(self, packet: av.Packet) -> Fraction:
        """The seconds to add to the timestamps of `packet`."""
        index = packet.stream_index
        if not packet.stream or packet.stream.type not in ("audio", "video"):
            return self._latest_offset
        offset = self._offsets.setdefault(index, self._latest_offset)
        if packet.dts is None:
            return offset
        time = packet.dts * packet.time_base
        if index in self._end_times and not self._is_continuous(index, time + offset):
            if not self._is_continuous(index, time + self._latest_offset):
                self._latest_offset = max(self._end_times.values()) - time
            offset = self._offsets[index] = self._latest_offset
        self._end_times[index] = time + offset + (packet.duration or 0) * packet.time_base
        return offset

    def _is_continuous(self, stream_index: int, time: Fraction) -> bool:
        earliest_time = self._end_times[stream_index] - _MAX_BACKWARD_JUMP
        return earliest_time <= time <= max(self._end_times.values()) + _MAX_FORWARD_JUMP


def is_truncated(container: InputContainer, path: Path) -> bool:
    """Whether the file is shorter than its header states. FFmpeg reports a normal end for these."""
    file_size = path.stat().st_size
    if container.format.name.startswith("mov"):
        last_entries = [s.index_entries[-1] for s in container.streams if len(s.index_entries)]
        return any(entry.pos + entry.size > file_size for entry in last_entries)
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    if header.startswith(b"RIFF"):
        declared_size = int.from_bytes(header[4:8], "little")
        return file_size < declared_size < 2**32 - 1
    if container.format.name.startswith("matroska"):
        _, _, segment = header.partition(_MATROSKA_SEGMENT_ID)
        # An EBML integer has as many bytes as leading zeros plus one. Live recordings set all bits.
        byte_count = 9 - int.from_bytes(segment[:1]).bit_length()
        unknown_size = 2 ** (7 * byte_count) - 1
        declared_size = int.from_bytes(segment[:byte_count]) & unknown_size
        return file_size - (len(header) - len(segment) + byte_count) < declared_size < unknown_size
    return False
