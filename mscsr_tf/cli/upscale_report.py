"""What `mscsr upscale` prints: a progress bar, and a summary or JSON."""

import json
import sys
import time
from collections import Counter, deque
from collections.abc import Sequence
from typing import Any

from mscsr_tf.inference.jobs import FileResult
from mscsr_tf.inference.standard_streams import STANDARD_STREAM

# Shorter runs show no bar, and save the time of importing tqdm.
_PROGRESS_DELAY_SECONDS = 0.5
# The frame rate is the mean over this many frames.
_FRAME_RATE_WINDOW = 100


class ProgressBar:
    """Shown on standard error, if that is a terminal."""

    def __init__(self) -> None:
        self._start_time = time.monotonic()
        self._is_terminal = sys.stderr.isatty()
        self._bar: Any = None
        self._frame_times: deque[float] = deque(maxlen=_FRAME_RATE_WINDOW)

    def update(self, completed_count: float, job_count: int) -> None:
        completed_count = min(completed_count, job_count)
        if self._bar is not None:
            self._bar.update(completed_count - self._bar.n)
        elif self._is_terminal and time.monotonic() - self._start_time >= _PROGRESS_DELAY_SECONDS:
            from tqdm import tqdm

            counter = "{n:.1f}/{total} files " if job_count > 1 else ""
            self._bar = tqdm(
                initial=completed_count,
                total=job_count,
                bar_format="{percentage:3.0f}%|{bar}| "
                + counter
                + "[{elapsed}<{remaining}{postfix}]",
                dynamic_ncols=True,
                miniters=0,
                leave=False,
            )

    def count_frame(self) -> None:
        times = self._frame_times
        times.append(time.monotonic())
        if self._bar is not None and (seconds := times[-1] - times[0]):
            self._bar.set_postfix_str(f"{(len(times) - 1) / seconds:.1f} frames/s", refresh=False)

    def print_line(self, line: str) -> None:
        (print if self._bar is None else self._bar.write)(line, file=sys.stderr)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def format_json(results: Sequence[FileResult]) -> str:
    entries = [
        {
            "input": str(result.input_path),
            "output": result.output_path and str(result.output_path),
            "status": result.status,
            "message": result.message,
            "dropped_metadata": result.dropped_metadata,
        }
        for result in sorted(results, key=lambda result: result.input_path)
    ]
    return json.dumps(entries, indent=1)


def format_summary(results: Sequence[FileResult], output: str) -> str:
    """Empty if one error line, or the data on standard output, says it all."""
    counts = Counter(result.status for result in results)
    sentences = []
    if output != STANDARD_STREAM and (len(results) > 1 or not counts["failed"]):
        # One file's name may differ from its input's.
        destination = results[0].output_path if len(results) == 1 else output
        sentences.append(f"Wrote {_format_file_count(counts['written'])} to {destination}.")
        if counts["skipped"]:
            sentences.append(
                f"Skipped {counts['skipped']} whose output exists; --overwrite replaces it."
            )
        if counts["failed"]:
            sentences.append(f"{counts['failed']} failed.")
    lines = [" ".join(sentences)] if sentences else []

    categories = Counter(result.message for result in results if result.status == "ignored")
    if categories:
        details = ", ".join(f"{count} {category}" for category, count in categories.most_common())
        lines.append(f"Ignored {counts['ignored']}: {details}.")
    dropped = Counter(name for result in results for name in result.dropped_metadata)
    if dropped:
        details = ", ".join(
            f"{name} ({_format_file_count(count)})" if len(results) > 1 else name
            for name, count in sorted(dropped.items())
        )
        lines.append(f"Dropped what the output format can't hold: {details}.")
    return "\n".join(lines)


def _format_file_count(count: int) -> str:
    return f"{count} file{'s' * (count != 1)}"
