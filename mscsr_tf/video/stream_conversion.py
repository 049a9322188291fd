"""Conversion of audio and text subtitles whose codec the output container can't hold."""

from fractions import Fraction

import av
from av.container import OutputContainer

from mscsr_tf.video.timed_text import Cue, CueMerger

_AUDIO_BITS_PER_SECOND_PER_CHANNEL = 128_000
# The standard layout of each channel count, which the AAC and Opus encoders accept.
_CHANNEL_LAYOUTS = {1: "mono", 2: "stereo", 3: "3.0", 4: "quad", 5: "5.0", 6: "5.1", 7: "6.1"}
_SUBTITLE_TIME_BASE = Fraction(1, 1000)


class AudioConverter:
    def __init__(self, source: av.AudioStream, output: OutputContainer, encoder_name: str) -> None:
        decoder = source.cctx
        rates = av.Codec(encoder_name, "w").audio_rates
        rate = decoder.sample_rate if not rates or decoder.sample_rate in rates else 48_000
        self.stream = output.add_stream(encoder_name, rate)
        assert isinstance(self.stream, av.AudioStream)
        encoder = self._encoder = self.stream.cctx
        encoder.layout = _CHANNEL_LAYOUTS.get(decoder.channels, "7.1")
        encoder.time_base = Fraction(1, rate)
        if encoder_name != "flac":
            encoder.bit_rate = _AUDIO_BITS_PER_SECOND_PER_CHANNEL * encoder.channels
        elif decoder.format and decoder.format.bits > 16:
            encoder.format = "s32"
        self._resampler: av.AudioResampler | None = None
        self._input_properties: tuple[str, str, int] | None = None

    def convert_packet(self, packet: av.Packet | None) -> list[av.Packet]:
        """None flushes the encoder."""
        frames = []
        for frame in packet.decode() if packet else []:
            assert isinstance(frame, av.AudioFrame)
            # Broadcasts switch between stereo and 5.1, and a resampler has one input layout.
            properties = frame.format.name, frame.layout.name, frame.sample_rate
            if properties != self._input_properties or self._resampler is None:
                frames += self._resampler.resample(None) if self._resampler else []
                encoder = self._encoder
                self._resampler = av.AudioResampler(encoder.format, encoder.layout, encoder.rate)
                self._input_properties = properties
            frames += self._resampler.resample(frame)
        if packet is None and self._resampler:
            frames += self._resampler.resample(None)
        assert isinstance(self.stream, av.AudioStream)
        packets = [encoded for frame in frames for encoded in self.stream.encode(frame)]
        return packets + (self.stream.encode(None) if packet is None else [])


class SubtitleConverter:
    def __init__(
        self, source: av.subtitles.stream.SubtitleStream, output: OutputContainer, encoder_name: str
    ) -> None:
        self._decoder = source.cctx
        self._decoder.open(strict=False)
        self.stream = output.add_stream(encoder_name, time_base=_SUBTITLE_TIME_BASE)
        assert isinstance(self.stream, av.subtitles.stream.SubtitleStream)
        self._encoder = self.stream.cctx
        self._encoder.subtitle_header = self._decoder.subtitle_header
        self._time_base = source.time_base
        self._merger = CueMerger() if encoder_name == "mov_text" else None

    def convert_packet(self, packet: av.Packet | None) -> list[av.Packet]:
        """None flushes the cues that are still visible."""
        if packet is None:
            return list(map(self._create_packet, self._merger.flush())) if self._merger else []
        subtitle = self._decoder.decode2(packet)
        # MP4 stores the gap between two cues as an empty cue.
        if not subtitle or not any(cue.dialogue for cue in subtitle):  # type: ignore[union-attr]
            return []
        start = packet.pts or 0
        sample = bytes(self._encoder.encode_subtitle(subtitle))
        cue = Cue(start, start + (packet.duration or 0), sample)
        if self._merger and packet.duration:
            return list(map(self._create_packet, self._merger.add_cue(cue)))
        # A cue of unknown duration is not merged, and follows those before it.
        return [*self.convert_packet(None), self._create_packet(cue)]

    def _create_packet(self, cue: Cue) -> av.Packet:
        packet = av.Packet(cue.sample)
        packet.stream, packet.time_base = self.stream, self._time_base
        packet.pts = packet.dts = cue.start
        packet.duration, packet.is_keyframe = cue.end - cue.start, True
        return packet
