"""How the command behaves as a process: wildcards, garbage collection, pipes and signals."""

import errno
import gc
import glob
import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any, NoReturn


def expand_wildcards(arguments: Iterable[str]) -> list[str]:
    """Expand `*` and `?`, which Windows shells pass on. An argument without a match is kept."""
    expanded = []
    for argument in arguments:
        has_wildcard = "*" in argument or "?" in argument
        # Brackets are ordinary characters in Windows patterns.
        pattern = argument.replace("[", "[[]")
        matches = sorted(glob.glob(pattern, recursive=True)) if has_wildcard else []
        expanded += matches or [argument]
    return expanded


@contextmanager
def freeze_new_objects() -> Iterator[None]:
    """For imports, whose objects live until exit: scanning them costs a tenth of a short run."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class _ClosedPipeGuard:
    """Discards output once the pipe is closed, so that the command still finishes."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._stream, name)
        return _ClosedPipeGuard(value) if name == "buffer" else value

    def write(self, data: str | bytes) -> int:
        self._call_guarded(self._stream.write, data)
        return len(data)

    def flush(self) -> None:
        self._call_guarded(self._stream.flush)

    def _call_guarded(self, method: Callable[..., object], *arguments: object) -> None:
        try:
            method(*arguments)
        except OSError as error:
            # Windows reports a closed pipe as EINVAL.
            if error.errno != errno.EPIPE and (sys.platform, error.errno) != (
                "win32",
                errno.EINVAL,
            ):
                raise
            with open(os.devnull, "wb") as null_file:
                os.dup2(null_file.fileno(), self._stream.fileno())


@contextmanager
def configure_output_streams() -> Iterator[None]:
    """Make standard output and error tolerate a closed pipe, and any file name."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with ExitStack() as stack:
        for stream, redirect in ((sys.stdout, redirect_stdout), (sys.stderr, redirect_stderr)):
            # Python sets a stream to None if its descriptor was closed at start-up.
            guard: Any = _ClosedPipeGuard(stream or stack.enter_context(open(os.devnull, "w")))
            stack.enter_context(redirect(guard))
            stack.callback(guard.flush)
        yield


def _raise_system_exit(signal_number: int, frame: object) -> NoReturn:
    raise SystemExit(128 + signal_number)


@contextmanager
def exit_on_termination() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into `SystemExit`, so that temporary files are removed."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for name in ("SIGTERM", "SIGHUP"):
                number = getattr(signal, name, None)
                # Under nohup, SIGHUP stays ignored.
                if number and signal.getsignal(number) == signal.SIG_DFL:
                    stack.callback(signal.signal, number, signal.signal(number, _raise_system_exit))
        yield
