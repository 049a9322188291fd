"""Runs jobs in parallel, so that decoding and encoding overlap with inference."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mscsr_tf.atomic import write_atomically
from mscsr_tf.inference.jobs import FileOptions, FileResult, Job, JobContext
from mscsr_tf.inference.planning import create_jobs
from mscsr_tf.inference.provenance import create_record, write_record

if TYPE_CHECKING:
    from mscsr_tf.inference.upscaler import Upscaler

# Output pixels in memory at once. A larger image runs alone.
_MAX_CONCURRENT_PIXELS = 110_000_000


class _PixelBudget:
    def __init__(self) -> None:
        self._reserved_count = 0
        self._condition = threading.Condition()

    @contextmanager
    def reserve_pixels(self, pixel_count: int) -> Iterator[None]:
        with self._condition:
            self._condition.wait_for(
                lambda: (
                    self._reserved_count == 0
                    or self._reserved_count + pixel_count <= _MAX_CONCURRENT_PIXELS
                )
            )
            self._reserved_count += pixel_count
        try:
            yield
        finally:
            with self._condition:
                self._reserved_count -= pixel_count
                self._condition.notify_all()


class JobExecutor:
    """Upscales files once.

    Args:
        on_progress: Receives the number of completed jobs, with a fraction for each running one,
            and the number of all jobs. Worker threads call it, one at a time.
        on_frame: Called after each frame of a video or an animation.
    """

    def __init__(
        self,
        upscaler: Upscaler,
        options: FileOptions,
        on_progress: Callable[[float, int], None] = lambda completed_count, job_count: None,
        on_frame: Callable[[], None] = lambda: None,
    ) -> None:
        self._upscaler = upscaler
        self._options = options
        self._on_progress = on_progress
        self._on_frame = on_frame
        self._budget = _PixelBudget()
        self._thread_state = threading.local()
        self._cancelled = threading.Event()
        self._progress_lock = threading.Lock()
        self._fractions: dict[Job, float] = {}
        self._completed_count = 0.0
        self._job_count = 0

    def iter_results(
        self, inputs: Sequence[Path], output: str
    ) -> Generator[FileResult, None, None]:
        """Yield each input's result when it is known. Closing the generator cancels the rest."""
        get_output_size = partial(
            self._upscaler.get_output_size, width=self._options.width, height=self._options.height
        )
        jobs, results = create_jobs(inputs, output, self._options, get_output_size)
        yield from results
        self._job_count = len(jobs)
        pool = ThreadPoolExecutor(self._upscaler.threads)
        try:
            for future in as_completed([pool.submit(self._run_job, job) for job in jobs]):
                yield future.result()
        finally:
            self._cancelled.set()
            pool.shutdown(cancel_futures=True)

    def _run_job(self, job: Job) -> FileResult:
        on_progress = partial(self._report_progress, job)
        pixel_count = job.pixel_count or _MAX_CONCURRENT_PIXELS
        try:
            with self._budget.reserve_pixels(pixel_count):
                on_progress(0)
                upscaler = self._select_upscaler(pixel_count)
                upscaler = upscaler.with_default_model(job.handler.default_model)
                record = create_record(job.input_path)
                with write_atomically(job.output_path, [job.input_path]) as temporary_path:
                    dropped_metadata = job.handler.upscale_file(
                        JobContext(
                            job.input_path,
                            temporary_path,
                            upscaler,
                            self._options,
                            on_progress,
                            self._on_frame,
                        )
                    )
                    write_record(temporary_path, record)
            return FileResult(
                job.input_path, job.output_path, "written", None, tuple(dropped_metadata)
            )
        # One file that a codec rejects must not stop the others.
        except Exception as error:
            return FileResult.from_error(job.input_path, error, job.output_path)
        finally:
            on_progress(1)

    def _select_upscaler(self, pixel_count: int) -> Upscaler:
        """One image per core is fastest, since LiteRT's threads spin while a codec has a core.

        That needs a job for each thread, and memory for all of them.
        """
        thread_count = self._upscaler.threads
        if (
            self._upscaler.device != "cpu"
            or not 1 < thread_count <= self._job_count
            or pixel_count * thread_count > _MAX_CONCURRENT_PIXELS
        ):
            return self._upscaler
        if not hasattr(self._thread_state, "upscaler"):
            self._thread_state.upscaler = self._upscaler.clone_single_threaded()
        return self._thread_state.upscaler

    def _report_progress(self, job: Job, fraction: float) -> None:
        if self._cancelled.is_set():
            raise CancelledError
        with self._progress_lock:
            self._completed_count += fraction - self._fractions.get(job, 0)
            self._fractions[job] = fraction
            self._on_progress(self._completed_count, self._job_count)
