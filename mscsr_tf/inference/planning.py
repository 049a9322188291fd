"""Turns the input and output arguments into jobs."""

import os
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from mscsr_tf.errors import InputError
from mscsr_tf.imaging.directories import scan_directory
from mscsr_tf.imaging.formats import FORMATS
from mscsr_tf.inference.handlers import get_handlers
from mscsr_tf.inference.jobs import FileOptions, FileResult, Job
from mscsr_tf.inference.output_paths import get_file_id, resolve_output_paths
from mscsr_tf.inference.sizing import Size


def create_jobs(
    inputs: Sequence[Path],
    output: str,
    options: FileOptions,
    get_output_size: Callable[[Size], Size],
) -> tuple[list[Job], list[FileResult]]:
    """The jobs to run, and the results of the inputs that are skipped, ignored or unusable.

    Args:
        output: A directory or, for one input file, a file. A trailing slash means a directory.

    Raises:
        InputError: `output` suits neither.
    """
    handlers = get_handlers()
    output_path = Path(output)
    output_suffixes = {suffix for handler in handlers for suffix in handler.output_suffixes}
    is_file_output = _is_file_output(inputs, output, output_suffixes)
    if is_file_output:
        if options.format and output_path.suffix.lower() not in FORMATS[options.format].suffixes:
            raise InputError(f"{output}: the extension and --format {options.format} disagree.")
        relative_paths, results = {inputs[0]: Path()}, list[FileResult]()
    else:
        input_suffixes = {suffix for handler in handlers for suffix in handler.input_suffixes}
        relative_paths, results = _list_inputs(inputs, output_path, input_suffixes)

    def create_job(path: Path) -> Job:
        handler, plan = next(
            (handler, plan)
            for handler in handlers
            if (plan := handler.plan_output(path, options, get_output_size))
        )
        if not is_file_output:
            preferred_path = output_path / relative_paths[path].with_suffix(plan.suffix)
            return Job(path, preferred_path, handler, plan.pixel_count)
        if output_path.suffix.lower() not in handler.output_suffixes:
            raise InputError(
                f"expected an output that ends in {', '.join(handler.output_suffixes)}, "
                f"or in / for a directory, received {output}."
            )
        return Job(path, output_path, handler, plan.pixel_count)

    preferred_jobs = []
    for path in relative_paths:
        try:
            preferred_jobs.append(create_job(path))
        # One file that a decoder rejects must not stop the others.
        except Exception as error:
            results.append(FileResult.from_error(path, error))
    resolved = list(
        resolve_output_paths(
            preferred_jobs,
            list(relative_paths),
            options.overwrite,
            allow_renaming=not is_file_output,
        )
    )
    results += [item for item in resolved if isinstance(item, FileResult)]
    return [item for item in resolved if isinstance(item, Job)], results


def _is_file_output(inputs: Sequence[Path], output: str, suffixes: Collection[str]) -> bool:
    path = Path(output)
    is_single_file = len(inputs) == 1 and not inputs[0].is_dir()
    has_extension = path.suffix.lower() in suffixes or (
        is_single_file and path.suffix[1:2].isalpha()
    )
    if has_extension and not path.is_dir() and not output.endswith(("/", os.sep)):
        if not is_single_file:
            raise InputError(f"{output}: expected a directory as the output of several files.")
        return True
    if path.exists() and not path.is_dir():
        raise InputError(f"{output}: expected a directory, or a file name with an extension.")
    return False


def _list_inputs(
    inputs: Sequence[Path], output_directory: Path, suffixes: Collection[str]
) -> tuple[dict[Path, Path], list[FileResult]]:
    """Each file's path relative to the output. Among several inputs, a directory keeps its name."""
    relative_paths: dict[Path, Path] = {}
    results: list[FileResult] = []
    for path in dict.fromkeys(inputs):
        if not path.is_dir():
            relative_paths[path] = Path(path.name)
        elif len(inputs) > 1 and get_file_id(path) == get_file_id(output_directory):
            # A shell's `*` lists it from the second run on.
            results.append(FileResult(path, None, "ignored", "output directory"))
        else:
            listing = scan_directory(path, suffixes, output_directory)
            prefix = Path(Path(os.path.abspath(path)).name if len(inputs) > 1 else "")
            relative_paths |= {found: prefix / found.relative_to(path) for found in listing.paths}
            results += [
                FileResult(ignored_path, None, "ignored", category)
                for ignored_path, category in sorted(listing.ignored.items())
            ]
            results += [
                FileResult.from_error(Path(error.filename), error) for error in listing.errors
            ]
            if not listing.paths and not listing.errors:
                error = InputError("no images or videos in this directory or its subdirectories.")
                results.append(FileResult.from_error(path, error))
    return relative_paths, results
