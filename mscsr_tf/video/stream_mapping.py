"""Carries the streams other than the upscaled one to the output: copied, converted or refused."""

import io
import logging
from collections.abc import Callable
from pathlib import Path

import av
from av.container import OutputContainer
from av.stream import Discard, Stream
from av.subtitles.stream import SubtitleStream

from mscsr_tf.errors import InputError
from mscsr_tf.video.demuxing import is_cover_art
from mscsr_tf.video.encoders import CONTAINERS, Container
from mscsr_tf.video.stream_conversion import AudioConverter, SubtitleConverter
from mscsr_tf.video.tags import copy_stream_tags

log = logging.getLogger(__name__)

# FFmpeg writes further codecs to these containers, in forms that few players read.
_PLAYABLE_CODEC_PREFIXES = {
    "mp4": ("aac", "mp3", "ac3", "eac3", "alac", "opus", "flac", "dts", "mov_text"),
    "mov": ("aac", "mp3", "ac3", "eac3", "alac", "pcm_", "mov_text"),
}
_COVER_SUFFIXES = {"mjpeg": "jpeg", "png": "png", "bmp": "bmp"}


class StreamMapper:
    """Adds the counterpart of each input stream to `output`, and muxes its packets.

    Args:
        on_damage: Receives an input stream, and the pts at which decoding or muxing it failed.
    """

    def __init__(
        self,
        source: Path,
        output: OutputContainer,
        container: Container,
        on_damage: Callable[[Stream, int | None], None],
    ) -> None:
        self._source, self._output, self._container = source, output, container
        self._on_damage = on_damage
        self._copies: dict[int, Stream] = {}
        self._converters: dict[int, AudioConverter | SubtitleConverter] = {}
        self._failed_packets: dict[int, av.Packet] = {}
        self._previous_dts: dict[int, int] = {}
        self.omitted_streams: list[str] = []

    def add_stream(self, stream: Stream, first_packet: av.Packet | None) -> None:
        """Raise `InputError`, naming another container, if this one can't hold `stream`."""
        container = self._container
        if _is_regenerated(stream):
            return
        if is_cover_art(stream) and container.muxer == "matroska" and first_packet:
            subtype = _COVER_SUFFIXES.get(_get_codec_name(stream), _get_codec_name(stream))
            name = stream.metadata.get("filename", f"cover.{subtype.replace('jpeg', 'jpg')}")
            mime_type = stream.metadata.get("mimetype", f"image/{subtype}")
            self._output.add_attachment(name, mime_type, bytes(first_packet))
        elif _can_copy(stream, container):
            self._add_copy(stream, first_packet)
        elif converter := self._create_converter(stream):
            self._converters[stream.index] = converter
            copy_stream_tags(stream, converter.stream, is_encoded=True)
            log.warning(
                "%s: %s can't hold %s, which is converted to %s.",
                self._source,
                container.name,
                _describe_stream(stream),
                _get_codec_name(converter.stream),
            )
        elif not _is_font(stream) and (other := _find_container(stream)):
            raise InputError(
                f"{container.name} can't hold {_describe_stream(stream)}: "
                f"use a {other.suffixes[0]} output."
            )
        else:
            self.omitted_streams.append(_describe_stream(stream))

    def write_packet(self, packet: av.Packet) -> None:
        index = packet.stream_index
        if converter := self._converters.get(index):
            # The first and the last packet of a recording are often incomplete, so a failure
            # counts only between two other packets.
            if (failed_packet := self._failed_packets.pop(index, None)) and packet.stream:
                self._on_damage(packet.stream, failed_packet.pts)
            try:
                converted = converter.convert_packet(packet)
            except av.FFmpegError:
                if converter.stream.index in self._previous_dts:
                    self._failed_packets[index] = packet
                return
            self._mux_packets(converted)
        elif index in self._copies:
            source_stream, pts = packet.stream, packet.pts
            packet.stream = self._copies[index]
            try:
                self._mux_packets([packet])
            # The muxer parses some packets, such as the ADTS headers of a broadcast's AAC.
            except (av.InvalidDataError, av.PatchWelcomeError):
                assert source_stream
                self._on_damage(source_stream, pts)

    def flush(self) -> None:
        for converter in self._converters.values():
            self._mux_packets(converter.convert_packet(None))

    def _mux_packets(self, packets: list[av.Packet]) -> None:
        for packet in packets:
            assert packet.stream
            if packet.time_base:
                packet.rescale_ts(packet.stream.time_base)
            # Muxers reject a dts that doesn't increase, which recorders do write.
            previous_dts = self._previous_dts.get(packet.stream_index)
            min_step = int(self._container.muxer in ("mp4", "mov"))
            if previous_dts is None:
                packet.dts = packet.dts or 0
            elif packet.dts is None or packet.dts < previous_dts + min_step:
                packet.dts = previous_dts + min_step
            packet.pts = packet.dts if packet.pts is None else max(packet.pts, packet.dts)
            self._previous_dts[packet.stream_index] = packet.dts
            self._output.mux(packet)

    def _add_copy(self, stream: Stream, first_packet: av.Packet | None) -> None:
        copy = self._copies[stream.index] = self._output.add_stream_from_template(stream, True)
        copy_stream_tags(stream, copy, is_encoded=False)
        if _get_codec_name(stream) == "dvd_subtitle" and copy.cctx and not copy.cctx.extradata:
            # Without a size, players place DVD subtitles in the coordinates of the upscaled video.
            decoder = stream.container.streams.video[0].cctx
            copy.cctx.extradata = f"size: {decoder.width}x{decoder.height}\n".encode()
        is_matroska = self._container.muxer in ("matroska", "webm")
        if is_matroska and isinstance(copy, av.AudioStream) and first_packet:
            # Matroska has no negative timestamps. Unless the audio's priming samples are declared
            # as codec delay, the muxer shifts every stream.
            priming_seconds = -float((first_packet.pts or 0) * stream.time_base)
            encoder = copy.cctx
            if priming_seconds > 0 and not encoder.initial_padding:
                encoder.initial_padding = round(priming_seconds * encoder.sample_rate)

    def _create_converter(self, stream: Stream) -> AudioConverter | SubtitleConverter | None:
        if not stream.cctx:
            return None
        if isinstance(stream, av.AudioStream) and stream.cctx.sample_rate:
            return AudioConverter(stream, self._output, self._container.audio_encoder)
        if isinstance(stream, SubtitleStream) and stream.cctx.codec.text_sub:
            return SubtitleConverter(stream, self._output, self._container.subtitle_encoder)
        return None


def _get_codec_name(stream: Stream) -> str:
    context = stream.cctx
    return context.codec.canonical_name if context else stream.name or "unknown codec"


def _describe_stream(stream: Stream) -> str:
    kind = "cover art" if is_cover_art(stream) else stream.type
    return f"{kind} stream {stream.index} ({_get_codec_name(stream)})"


def _is_regenerated(stream: Stream) -> bool:
    """Timecode and chapter tracks are written from the tags. DVD navigation is container layout."""
    if stream.type != "data":
        return False
    is_timecode = "timecode" in stream.metadata and not stream.name
    return is_timecode or stream.discard == Discard.all or stream.name == "dvd_nav_packet"


def _is_font(stream: Stream) -> bool:
    """Fonts serve ASS subtitles alone, which are converted in every container but MKV."""
    filename = stream.metadata.get("filename", "").lower()
    return stream.type == "attachment" and filename.endswith((".ttf", ".otf", ".ttc"))


def _find_container(stream: Stream) -> Container | None:
    return next((other for other in CONTAINERS.values() if _can_copy(stream, other)), None)


def _can_copy(stream: Stream, container: Container) -> bool:
    name, muxer = _get_codec_name(stream), container.muxer
    if is_cover_art(stream):
        return muxer == "matroska" or (muxer == "mp4" and name in _COVER_SUFFIXES)
    if stream.type == "attachment":
        return muxer == "matroska"
    if stream.type == "data":
        # GoPro's telemetry is the one kind of timed data that FFmpeg writes in its original form.
        is_telemetry = "GoPro MET" in stream.metadata.get("handler_name", "")
        return is_telemetry and muxer in ("mp4", "mov")
    if stream.type != "video" and not name.startswith(_PLAYABLE_CODEC_PREFIXES.get(muxer, "")):
        return False
    if name == "aac_latm":
        return False
    try:
        with av.open(io.BytesIO(), "w", muxer) as trial:
            trial.add_stream_from_template(stream, True)
            trial.start_encoding()
    except (av.FFmpegError, ValueError):
        return False
    return True
