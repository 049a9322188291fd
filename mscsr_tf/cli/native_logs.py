"""Keeps the start-up notices of TensorFlow and LiteRT, which no setting turns off, from users."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from importlib import import_module
from importlib.util import find_spec

_STDERR = 2


@contextmanager
def suppress_native_stderr() -> Iterator[None]:
    """Discard what native code prints. Exceptions still pass. No other thread may be reporting."""
    sys.stderr.flush()
    original = os.dup(_STDERR)
    try:
        with open(os.devnull, "wb") as null_file:
            os.dup2(null_file.fileno(), _STDERR)
        yield
    finally:
        os.dup2(original, _STDERR)
        os.close(original)


@contextmanager
def separate_native_stderr() -> Iterator[None]:
    """Discard what native code prints, while `sys.stderr` still reaches the user."""
    with (
        open(os.dup(_STDERR), "w", 1, sys.stderr.encoding, "backslashreplace") as stream,
        suppress_native_stderr(),
        redirect_stderr(stream),
    ):
        yield


def import_keras() -> None:
    # TensorFlow leaves oneDNN off on CPUs without AVX-512, where it still nearly halves a step.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if find_spec("jax") and not find_spec("tensorflow"):
        os.environ.setdefault("KERAS_BACKEND", "jax")
    with suppress_native_stderr():
        import_module("keras")


def import_tensorflow() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with suppress_native_stderr():
        import_module("tensorflow")
        import_module("keras")
