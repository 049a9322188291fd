"""Standard input and output as files. They are spooled, because codecs need to seek."""

import os
import shutil
import stat
import sys
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from mscsr_tf.atomic import compute_allowed_mode
from mscsr_tf.errors import InputError
from mscsr_tf.inference.job_executor import JobExecutor
from mscsr_tf.inference.jobs import FileResult

STANDARD_STREAM = "-"


def iter_results_with_streams(
    executor: JobExecutor, inputs: Sequence[str], output: str
) -> Generator[FileResult, None, None]:
    """`executor.iter_results`, where "-" is standard input in `inputs` and output in `output`."""
    reads_stdin, writes_stdout = STANDARD_STREAM in inputs, output == STANDARD_STREAM
    input_paths = list(map(Path, inputs))
    if not (reads_stdin or writes_stdout):
        yield from executor.iter_results(input_paths, output)
        return
    if len(inputs) > 1 or (not reads_stdin and input_paths[0].is_dir()):
        raise InputError("Expected exactly one input file when - is the input or the output.")
    if reads_stdin and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError("Expected a pipe or a file as standard input, not a terminal or nothing.")
    if writes_stdout and sys.stdout.isatty():
        raise InputError("Expected a pipe or a file as standard output, received a terminal.")

    from tempfile import TemporaryDirectory

    with TemporaryDirectory(prefix="mscsr-") as name:
        spool_directory = Path(name)
        if reads_stdin:
            input_paths = [spool_directory / "stdin"]
            _spool_stdin(input_paths[0])
        destination = str(spool_directory / "stdout") if writes_stdout else output
        with closing(executor.iter_results(input_paths, destination)) as results:
            (result,) = results
        if writes_stdout and result.status == "written" and result.output_path:
            with result.output_path.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)
            sys.stdout.buffer.flush()
    if reads_stdin:
        message = result.message and result.message.replace(str(input_paths[0]), "stdin")
        result = replace(result, input_path=Path(STANDARD_STREAM), message=message)
    yield replace(result, output_path=Path(STANDARD_STREAM)) if writes_stdout else result


def _spool_stdin(path: Path) -> None:
    with path.open("wb") as file:
        shutil.copyfileobj(sys.stdin.buffer, file)
    # With `< private.png`, the output inherits that file's restrictions through the copy.
    with suppress(OSError):
        if stat.S_ISREG((status := os.fstat(sys.stdin.fileno())).st_mode):
            path.chmod(compute_allowed_mode(status, path.stat().st_gid))
