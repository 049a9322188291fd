"""The public `upscale_frames`, and the ordered thread pool behind it."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from mscsr_tf.inference.upscaler import Upscaler
from mscsr_tf.specs.model_directory import DEFAULT_VIDEO_MODEL

# With a second frame queued, a worker stays busy while the caller decodes or encodes.
_PENDING_FRAMES_PER_THREAD = 2
# Limits the output pixels in progress, and therefore the worker count for large frames.
_MAX_PENDING_PIXELS = 250_000_000


def upscale_frames[Frame](
    frames: Iterable[Frame],
    upscaler: Upscaler | None = None,
    width: int | None = None,
    height: int | None = None,
) -> Generator[Frame]:
    """Upscale `frames` lazily and in order, one frame per thread of `upscaler`.

    About two frames per thread are read ahead, so `frames` may be endless. Each frame is
    copied when it is read, so the iterator may reuse one buffer.

    Args:
        frames: Arrays or Pillow images, as `Upscaler` takes them, or PyAV `VideoFrame`s.
        upscaler: Its default model is `video`. By default, `Upscaler()`.
        width: Replaces the scale, as for `Upscaler`. So does `height`.

    Yields:
        Frames of the input's type. A `VideoFrame` keeps its timestamp, pixel format and color tags.
    """

    def upscale_frame(worker_upscaler: Upscaler, frame: Any) -> Any:
        if not _is_video_frame(frame):
            return worker_upscaler(frame, width, height)
        from mscsr_tf.video.planes import upscale_video_frame

        size = worker_upscaler.get_output_size((frame.width, frame.height), width, height)
        return upscale_video_frame(worker_upscaler, frame, size)

    snapshots = (frame.copy() if hasattr(frame, "copy") else frame for frame in frames)
    upscaler = (upscaler or Upscaler()).with_default_model(DEFAULT_VIDEO_MODEL)
    return map_frames(upscale_frame, snapshots, upscaler)


def _is_video_frame(frame: object) -> bool:
    # PyAV is optional, and a caller that has a VideoFrame has imported it.
    return "av" in sys.modules and isinstance(frame, sys.modules["av"].VideoFrame)


def map_frames[Input, Output](
    function: Callable[[Upscaler, Input], Output],
    frames: Iterable[Input],
    upscaler: Upscaler,
    output_size: tuple[int, int] = (1, 1),
) -> Generator[Output]:
    """Yield `function(worker_upscaler, frame)` for each frame, in order.

    Each worker has a single-threaded clone of `upscaler`, because LiteRT's own threads spin while
    a codec has the core. `frames` is iterated on the caller's thread.
    """
    pixels_per_thread = _PENDING_FRAMES_PER_THREAD * output_size[0] * output_size[1]
    thread_count = max(1, min(upscaler.threads, _MAX_PENDING_PIXELS // pixels_per_thread))
    if upscaler.device != "cpu":
        thread_count = 1
    worker_state = threading.local()

    def process_frame(frame: Input) -> Output:
        if thread_count == 1:
            return function(upscaler, frame)
        if not hasattr(worker_state, "upscaler"):
            worker_state.upscaler = upscaler.clone_single_threaded()
        return function(worker_state.upscaler, frame)

    pending: deque[Future[Output]] = deque()
    executor = ThreadPoolExecutor(thread_count)
    try:
        for frame in frames:
            pending.append(executor.submit(process_frame, frame))
            if len(pending) > _PENDING_FRAMES_PER_THREAD * thread_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        executor.shutdown(cancel_futures=True)
