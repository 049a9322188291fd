"""The output container and its upscaled video stream."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import av
from av.container import InputContainer, OutputContainer
from av.video.frame import PictureType

from mscsr_tf.errors import InputError
from mscsr_tf.video.color_tags import format_hdr_parameters
from mscsr_tf.video.decoding import VideoReader
from mscsr_tf.video.encoders import Codec, Container
from mscsr_tf.video.geometry import FrameNormalizer
from mscsr_tf.video.planes import format_yuv_name, get_bit_depth, get_subsampling
from mscsr_tf.video.probing import Probe
from mscsr_tf.video.tags import copy_file_tags, copy_stream_tags, uses_quicktime_metadata

_PROGRESSIVE_FIELD_ORDER = 1
# PyAV can't attach these to an output stream.
_OMITTED_SIDE_DATA = {
    "DOVI_METADATA": "Dolby Vision metadata",
    "DYNAMIC_HDR_PLUS": "HDR10+ metadata",
    "SPHERICAL": "spherical projection",
    "STEREO3D": "stereo 3D layout",
    "ICC_PROFILE": "ICC profile",
}


@contextmanager
def create_container(
    path: Path, container: Container, source: InputContainer
) -> Iterator[OutputContainer]:
    """Yield a muxer with the tags of `source`."""
    options = {}
    if container.muxer in ("mp4", "mov"):
        # With the index first, a browser starts playing before the download ends.
        options["movflags"] = "+faststart"
        if uses_quicktime_metadata(source, container.muxer):
            options["movflags"] += "+use_metadata_tags"
    output = av.open(path, "w", container.muxer, container_options=options)
    try:
        copy_file_tags(source, output)
        yield output
    except BaseException:
        # Once the file is unlinked, closing doesn't rewrite it to move the index.
        with suppress(OSError):
            path.unlink()
        with suppress(av.FFmpegError):
            output.close()
        raise
    output.close()


class VideoWriter:
    """Encodes frames of `padded_size` and `pixel_format` to a new stream of `output`."""

    def __init__(
        self,
        output: OutputContainer,
        reader: VideoReader,
        probe: Probe,
        codec: Codec,
        size: tuple[int, int],
    ) -> None:
        source_format = probe.first_frame.format
        subsampling = codec.subsampling or get_subsampling(source_format)
        if codec.name == "prores" and probe.is_transparent:
            subsampling = "444"
        bit_depth = codec.select_bit_depth(get_bit_depth(source_format))
        self.pixel_format = format_yuv_name(subsampling, bit_depth, probe.is_transparent)
        width, height = (side + -side % codec.size_alignment for side in size)
        self.padded_size = width, height
        self._output, self._codec, self._first_frame = output, codec, probe.first_frame
        side_data = probe.first_frame.side_data
        self.omitted_metadata = [
            name for key, name in _OMITTED_SIDE_DATA.items() if side_data.get(key)
        ]
        if side_data.get("A53_CC") and codec.name not in ("h264", "hevc"):
            self.omitted_metadata.append("closed captions")
        self._durations: dict[int | None, int] = {}

        stream = output.add_stream(
            codec.encoder, reader.frame_rate, time_base=reader.stream.time_base
        )
        assert isinstance(stream, av.VideoStream)
        self._stream = stream
        copy_stream_tags(reader.stream, stream, is_encoded=True)

    def open_encoder(self, normalizer: FrameNormalizer, crf: int | None, threads: int) -> None:
        codec, encoder = self._codec, self._stream.cctx
        encoder.width, encoder.height = self.padded_size
        encoder.pix_fmt = self.pixel_format
        encoder.field_order = _PROGRESSIVE_FIELD_ORDER
        encoder.chroma_sample_location = normalizer.chroma_location
        normalizer.color_tags.apply_to(encoder)
        encoder.sample_aspect_ratio = normalizer.sample_aspect_ratio
        # x264's slice threads, PyAV's default, compress worse and block the caller.
        encoder.thread_type, encoder.thread_count = "AUTO", threads
        if codec.name == "hevc" and self._output.format.name in ("mp4", "mov"):
            # Apple's players refuse the default tag, hev1.
            encoder.codec_tag = "hvc1"
        encoder.options = {**self._create_options(crf)}
        # SVT-AV1 prints its configuration unless this variable limits it to fatal errors.
        os.environ.setdefault("SVT_LOG", "0")
        try:
            encoder.open()
        except av.FFmpegError as error:
            raise InputError(
                f"The {codec.name} encoder rejects {encoder.width}x{encoder.height} frames of "
                f"{self.pixel_format}: choose another --codec or size."
            ) from error

    def _create_options(self, crf: int | None) -> dict[str, str]:
        codec = self._codec
        options = dict(codec.options)
        if codec.crf is not None:
            options["crf"] = str(codec.crf if crf is None else crf)
        hdr_parameters = format_hdr_parameters(self._first_frame, codec.name)
        if hdr_parameters and (key := codec.parameters_option):
            options[key] = ":".join(filter(None, [options.get(key), *hdr_parameters]))
        elif hdr_parameters:
            self.omitted_metadata.append("HDR mastering metadata")
        return options

    def write_frame(self, frame: av.VideoFrame | None) -> None:
        """None flushes the encoder."""
        if frame:
            # Otherwise the encoder would repeat the source's choice of I, P and B frames.
            frame.pict_type, frame.key_frame = PictureType.NONE, False
            self._durations[frame.pts] = frame.duration
        for packet in self._stream.encode(frame):
            packet.duration = self._durations.pop(packet.pts, packet.duration)
            self._output.mux(packet)
