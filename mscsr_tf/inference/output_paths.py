"""Gives each job an output path of its own, and decides what to do about existing files."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, count, takewhile
from pathlib import Path

from mscsr_tf.errors import InputError
from mscsr_tf.inference.jobs import FileResult, Job
from mscsr_tf.inference.provenance import compute_content_digest, compute_stat_digest, read_record


def get_file_id(path: Path) -> tuple[int, int] | None:
    """Equal for every name of one file, through links and in any letter case."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def resolve_output_paths(
    jobs: Sequence[Job], input_paths: Sequence[Path], overwrite: bool, allow_renaming: bool
) -> Iterator[Job | FileResult]:
    """Yield each job with its final output path, or the result that replaces it.

    Args:
        jobs: With their preferred output paths, which may collide.
        input_paths: The files that must not be replaced.
        allow_renaming: False if the user named the output file.
    """
    input_ids = set(map(get_file_id, input_paths)) - {None}
    groups: dict[str, list[Job]] = defaultdict(list)
    # An input that keeps its name has precedence.
    for job in sorted(jobs, key=_changes_suffix):
        groups[_normalize_path(job.output_path)].append(job)

    previous_paths: dict[Job, Path] = {}
    used_names: set[str] = set()
    for group in groups.values():
        previous_paths |= _find_previous_outputs(group, used_names, allow_renaming)

    def is_available(path: Path) -> bool:
        return _normalize_path(path) not in used_names and (
            overwrite or read_record(path) is None or get_file_id(path) in input_ids
        )

    paths = dict(previous_paths)
    # All preferred paths are assigned first, so that no numbered name takes one.
    for job in chain.from_iterable(groups.values()):
        if job not in paths and (is_available(job.output_path) or not allow_renaming):
            paths[job] = job.output_path
            used_names.add(_normalize_path(job.output_path))
    for group in groups.values():
        numbers = count(2)
        for job in group:
            if job not in paths:
                candidates = chain([_get_full_name_path(job)], _iter_numbered_paths(job, numbers))
                paths[job] = next(filter(is_available, candidates))
                used_names.add(_normalize_path(paths[job]))

        # Files without a record are attributed by name only if every competing input has one.
        is_complete = all(os.path.isfile(paths[job]) for job in group if job not in previous_paths)
        unattributed_paths = [
            paths[job]
            for job in group
            if not (overwrite or is_complete or job in previous_paths)
            and os.path.isfile(paths[job])
            and get_file_id(paths[job]) not in input_ids
        ]
        for job in group:
            path = paths[job]
            if job in previous_paths and not overwrite:
                yield FileResult(job.input_path, path, "skipped")
            elif get_file_id(path) in input_ids:
                yield _create_failure(job, f"its output {path} is an input. Choose another -o.")
            elif unattributed_paths:
                yield _create_failure(
                    job,
                    f"{unattributed_paths[0]} exists, and could be the output of any of "
                    f"{len(group)} inputs. Delete it, or use --overwrite.",
                )
            elif overwrite or not os.path.isfile(path):
                yield replace(job, output_path=path)
            elif read_record(path):
                yield _create_failure(
                    job, f"{path} is the output of a different input; --overwrite replaces it."
                )
            else:
                yield FileResult(job.input_path, path, "skipped")


def _find_previous_outputs(
    group: list[Job], used_names: set[str], allow_renaming: bool
) -> dict[Job, Path]:
    """The existing output of each job that has one, among the names that `group` can get."""
    jobs_by_name = {str(job.output_path): job for job in group}
    candidates = [job.output_path for job in jobs_by_name.values()]
    if allow_renaming:
        candidates += map(_get_full_name_path, group)
        for job in jobs_by_name.values():
            candidates += takewhile(os.path.lexists, _iter_numbered_paths(job, count(2)))
    paths_by_digest: dict[bytes, list[Path]] = defaultdict(list)
    for path in dict.fromkeys(candidates):
        if record := read_record(path):
            paths_by_digest[record.stat_digest].append(path)
            paths_by_digest[record.content_digest].append(path)

    previous_paths: dict[Job, Path] = {}
    for compute_digest in (compute_stat_digest, compute_content_digest) if paths_by_digest else ():
        for job in group:
            # An input that has become unreadable fails when its job runs.
            with suppress(OSError):
                matches = (
                    [] if job in previous_paths else paths_by_digest[compute_digest(job.input_path)]
                )
                for path in matches:
                    if _normalize_path(path) not in used_names:
                        previous_paths[job] = path
                        used_names.add(_normalize_path(path))
                        break
    return previous_paths


def _create_failure(job: Job, message: str) -> FileResult:
    return FileResult.from_error(job.input_path, InputError(message))


def _changes_suffix(job: Job) -> bool:
    return job.input_path.suffix != job.output_path.suffix


def _get_full_name_path(job: Job) -> Path:
    """`a.jpg.png` for the input `a.jpg`."""
    path = job.output_path
    return path.with_name(job.input_path.name + path.suffix) if _changes_suffix(job) else path


def _iter_numbered_paths(job: Job, numbers: Iterator[int]) -> Iterator[Path]:
    return (job.output_path.with_stem(f"{job.output_path.stem}-{number}") for number in numbers)


def _normalize_path(path: Path) -> str:
    # The output filesystem may ignore letter case and Unicode normalization.
    return unicodedata.normalize("NFC", str(path)).casefold()
