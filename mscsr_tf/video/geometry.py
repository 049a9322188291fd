"""Turns decoded frames into progressive, upright frames of one shape, with FFmpeg's filters."""

import struct
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fractions import Fraction

import av
from av.filter import Graph
from av.video.reformatter import ColorRange

from mscsr_tf.video.color_tags import infer_color_tags, is_rgb
from mscsr_tf.video.planes import format_yuv_name, get_working_depth, has_alpha

Filters = list[tuple[str, str | None]]

_LEFT_CHROMA_LOCATION = 1
# By the signs of the display matrix's a, b, c and d, which map (x, y) to (ax + cy, bx + dy).
_ORIENTATION_FILTERS: dict[tuple[int, ...], Filters] = {
    (-1, 0, 0, 1): [("hflip", None)],
    (1, 0, 0, -1): [("vflip", None)],
    (-1, 0, 0, -1): [("hflip", None), ("vflip", None)],
    (0, 1, -1, 0): [("transpose", "clock")],
    (0, -1, 1, 0): [("transpose", "cclock")],
    (0, 1, 1, 0): [("transpose", "cclock_flip")],
    (0, -1, -1, 0): [("transpose", "clock_flip")],
}


class FrameNormalizer:
    """Deinterlaces, crops and rotates frames, and fits them to the shape and colors of the first.

    Args:
        deinterlace: "auto" follows each frame's flag; the others are "always" and "never".
        allow_full_range: False converts full-range frames to limited range.

    Attributes:
        size: Width and height of the first normalized frame.
        sample_aspect_ratio: Of the normalized frames.
    """

    def __init__(
        self,
        stream: av.VideoStream,
        first_frame: av.VideoFrame,
        deinterlace: str,
        allow_full_range: bool,
    ) -> None:
        self._decoder = stream.cctx
        self._deinterlace = deinterlace
        self._first_size = first_frame.width, first_frame.height
        self._first_coded_ratio = _to_ratio(self._decoder.sample_aspect_ratio)
        self._first_tags = self.color_tags = infer_color_tags(first_frame)
        if not allow_full_range:
            self.color_tags = replace(self.color_tags, range=ColorRange.MPEG)
        # Players assume left siting, but swscale assumes center.
        self.chroma_location = first_frame.chroma_location or _LEFT_CHROMA_LOCATION
        self.sample_aspect_ratio = _to_ratio(
            stream.sample_aspect_ratio or self._decoder.sample_aspect_ratio
        )
        cropping = self._decoder.coded_side_data.get("frame_cropping", bytes(16))
        top, bottom, left, right = struct.unpack_from("<4I", cropping)
        self.size = first_frame.width - left - right, first_frame.height - top - bottom
        self._filters: Filters = []
        if self.size != self._first_size:
            self._filters.append(("crop", f"iw-{left + right}:ih-{top + bottom}:{left}:{top}:0:1"))
        if matrix := first_frame.side_data.get("DISPLAYMATRIX"):
            a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
            signs = tuple((value > 0) - (value < 0) for value in (a, b, c, d))
            self._filters += _ORIENTATION_FILTERS.get(signs, [])
        if any(name == "transpose" for name, _ in self._filters):
            self.size = self.size[::-1]
            self.sample_aspect_ratio = 1 / self.sample_aspect_ratio

    def normalize_frames(self, frames: Iterable[av.VideoFrame]) -> Iterator[av.VideoFrame]:
        """Yield one frame for each of `frames`, with the same timestamp and duration."""
        graph: _FilterGraph | None = None
        graph_key = None
        is_interlaced = self._deinterlace == "always"
        for frame in frames:
            is_interlaced |= self._deinterlace == "auto" and frame.interlaced_frame
            self._fill_missing_tags(frame)
            key = (frame.width, frame.height, frame.format.name, is_interlaced)
            key_with_colors = (*key, frame.colorspace, frame.color_range)
            if key_with_colors != graph_key:
                yield from graph.filter_frame(None) if graph else ()
                filters = self._select_filters(frame, is_interlaced)
                graph = _FilterGraph(frame, filters) if filters else None
                graph_key = key_with_colors
            yield from graph.filter_frame(frame) if graph else (frame,)
        yield from graph.filter_frame(None) if graph else ()

    def _fill_missing_tags(self, frame: av.VideoFrame) -> None:
        """Once a frame is rotated or scaled, its size no longer implies its tags."""
        frame.chroma_location = self.chroma_location
        if not is_rgb(frame.format):
            is_tagged = frame.colorspace == infer_color_tags(frame).matrix
            (infer_color_tags(frame) if is_tagged else self._first_tags).apply_to(frame)

    def _select_filters(self, frame: av.VideoFrame, is_interlaced: bool) -> Filters:
        filters: Filters = []
        if is_interlaced:
            scope = "all" if self._deinterlace == "always" else "interlaced"
            filters.append(("bwdif", f"mode=send_frame:deint={scope}"))
        if (frame.width, frame.height) != self._first_size:
            filters += self._select_fit_filters(frame)
        tags = self.color_tags
        has_other_colors = (frame.colorspace, frame.color_range) != (tags.matrix, tags.range)
        if not is_rgb(frame.format) and (has_other_colors or self._filters):
            # Subsampled chroma would shift against luma when cropped, flipped or transposed.
            name = format_yuv_name("444", get_working_depth(frame.format), has_alpha(frame.format))
            colors = f"out_color_matrix={tags.matrix}:out_range={tags.range:d}"
            filters += [("scale", f"flags=lanczos:{colors}"), ("format", name)]
        return filters + self._filters

    def _select_fit_filters(self, frame: av.VideoFrame) -> Filters:
        """Letterbox `frame` to the first frame's aspect ratio, without reducing its resolution."""
        first_width, first_height = self._first_size
        ratio = _to_ratio(self._decoder.sample_aspect_ratio) / self._first_coded_ratio
        width, height = frame.width * ratio, Fraction(frame.height)
        extent = max(width / first_width, height / first_height)
        canvas_scale = max(extent, Fraction(1))
        zoom = canvas_scale / extent
        scaled_size = f"{round(width * zoom)}:{round(height * zoom)}"
        # The pad filter rounds sizes down to even numbers.
        canvas_size = ":".join(
            str(round(side * canvas_scale) + 1 & ~1) for side in self._first_size
        )
        return [("scale", f"{scaled_size}:flags=lanczos"), ("pad", f"{canvas_size}:-1:-1")]


def _to_ratio(ratio: av.AVRational) -> Fraction:
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(1)


class _FilterGraph:
    """A chain of filters that gives one frame for each input frame, possibly after a delay."""

    def __init__(self, template: av.VideoFrame, filters: Filters) -> None:
        self._graph = Graph()
        self._graph.threads = 1
        self._time_base, self._chroma_location = template.time_base, template.chroma_location
        source = self._graph.add(
            "buffer",
            video_size=f"{template.width}x{template.height}",
            pix_fmt=template.format.name,
            time_base=f"{self._time_base.numerator}/{self._time_base.denominator}",
            colorspace=str(int(template.colorspace)),
            range=str(int(template.color_range)),
        )
        nodes = [self._graph.add(name, arguments) for name, arguments in filters]
        self._graph.link_nodes(source, *nodes, self._graph.add("buffersink")).configure()
        # The deinterlacer changes the time base, so the original timing is restored from here.
        self._timings: deque[tuple[int | None, int]] = deque()

    def filter_frame(self, frame: av.VideoFrame | None) -> Iterator[av.VideoFrame]:
        """None flushes the graph."""
        if frame:
            self._timings.append((frame.pts, frame.duration))
        self._graph.vpush(frame)
        while self._timings:
            try:
                filtered = self._graph.vpull()
            except (av.BlockingIOError, av.EOFError):
                return
            filtered.pts, filtered.duration = self._timings.popleft()
            filtered.time_base, filtered.chroma_location = self._time_base, self._chroma_location
            yield filtered
