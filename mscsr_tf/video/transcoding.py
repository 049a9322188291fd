"""Upscaling of a video, from one file to another."""

import logging
from contextlib import closing
from functools import partial

import av

from mscsr_tf.errors import InputError
from mscsr_tf.inference.jobs import JobContext
from mscsr_tf.video.decoding import VideoReader
from mscsr_tf.video.demuxing import open_container
from mscsr_tf.video.encoders import CONTAINERS_BY_SUFFIX, select_codec
from mscsr_tf.video.encoding import VideoWriter, create_container
from mscsr_tf.video.frames import map_frames
from mscsr_tf.video.geometry import FrameNormalizer
from mscsr_tf.video.planes import get_bit_depth, upscale_video_frame
from mscsr_tf.video.probing import probe_video
from mscsr_tf.video.stream_mapping import StreamMapper
from mscsr_tf.video.tags import find_omitted_tags, remove_descriptive_tags

log = logging.getLogger(__name__)


def upscale_video(context: JobContext) -> list[str]:
    """Write the upscaled video, and return the names of what the output can't hold.

    Decoding and muxing run on this thread, while the network and the encoder use their own.
    """
    try:
        return _transcode_video(context)
    except (OSError, MemoryError):
        raise
    # A demuxer passes on any value, which may not fit PyAV's integers or the output's fields.
    except (av.FFmpegError, ArithmeticError) as error:
        cause = error.strerror if isinstance(error, av.FFmpegError) else error
        raise InputError(
            f"a timestamp, header value or packet is invalid or out of range ({cause})."
        ) from error


def _transcode_video(context: JobContext) -> list[str]:
    source, options, upscaler = context.input_path, context.options, context.upscaler
    container = CONTAINERS_BY_SUFFIX[context.output_path.suffix.lower()]
    if options.container not in (None, container.name.lower()):
        raise InputError(f"the output's extension and --container {options.container} disagree.")
    probe = probe_video(source, options.allow_damage, partial(context.on_progress, 0))
    bit_depth = get_bit_depth(probe.first_frame.format)
    selected_codec = select_codec(
        container, options.codec, options.crf, bit_depth, probe.is_transparent
    )

    with open_container(source) as input_container:
        on_damage = partial(log.warning, "%s: %s.", source) if options.allow_damage else None
        reader = VideoReader(input_container, source, on_damage)
        normalizer = FrameNormalizer(
            reader.stream,
            probe.first_frame,
            options.deinterlace,
            selected_codec.supports_full_range,
        )
        size = upscaler.get_output_size(normalizer.size, options.width, options.height)
        if options.strip_metadata:
            remove_descriptive_tags(input_container)
        with create_container(context.output_path, container, input_container) as output:
            mapper = StreamMapper(source, output, container, reader.report_damage)
            for stream in input_container.streams:
                if stream.index == reader.stream.index:
                    writer = VideoWriter(output, reader, probe, selected_codec, size)
                else:
                    mapper.add_stream(stream, probe.first_packets.get(stream.index))
            writer.open_encoder(normalizer, options.crf, upscaler.threads)
            output.start_encoding()

            upscale_frame = partial(
                upscale_video_frame,
                size=size,
                pixel_format=writer.pixel_format,
                padded_size=writer.padded_size,
            )
            frames = normalizer.normalize_frames(reader.iter_frames(mapper.write_packet))
            total_count = _estimate_frame_count(reader)
            with closing(map_frames(upscale_frame, frames, upscaler, size)) as upscaled_frames:
                for frame_count, frame in enumerate(upscaled_frames, 1):
                    writer.write_frame(frame)
                    context.on_frame()
                    context.on_progress(min(frame_count / total_count, 1) if total_count else 0)
            writer.write_frame(None)
            mapper.flush()
        omitted_tags = find_omitted_tags(input_container, container.muxer)
    return [*mapper.omitted_streams, *writer.omitted_metadata, *omitted_tags]


def _estimate_frame_count(reader: VideoReader) -> int | None:
    seconds = (reader.container.duration or 0) / av.time_base
    frame_rate = float(reader.stream.average_rate or reader.frame_rate)
    return reader.stream.frames or round(seconds * frame_rate) or None
