"""What the commands that run a model share."""

import argparse
import os
import re
import shlex
import sys
from collections.abc import Iterable
from typing import Any

from mscsr_tf.cli.native_logs import separate_native_stderr
from mscsr_tf.inference.upscaler import Upscaler
from mscsr_tf.specs.model_directory import DEFAULT_MODEL


def add_model_options(
    parser: argparse._ActionsContainer,
    default_help: str = DEFAULT_MODEL,
    is_repeatable: bool = False,
) -> None:
    parser.add_argument(
        "--model",
        action="append" if is_repeatable else "store",
        default=None if is_repeatable else DEFAULT_MODEL,
        metavar="NAME|PATH",
        help=f"a model listed below, a run directory or an export (default: {default_help})",
    )
    parser.add_argument(
        "--ibp", type=int, default=0, metavar="N", help="iterations of back-projection"
    )
    parser.add_argument("--threads", type=int, metavar="N", help="CPU threads (default: all)")


def open_upscaler(
    model: str | None,
    scale: float | None,
    ibp: int = 0,
    threads: int | None = None,
    **settings: Any,
) -> Upscaler:
    """An `Upscaler` that has run once, which is when LiteRT prints its notice."""
    with separate_native_stderr():
        upscaler = Upscaler(model, scale, ibp, threads, **settings)
        upscaler.warm_up()
    return upscaler


def format_command(arguments: Iterable[str | os.PathLike[str]]) -> str:
    """One line to paste into a POSIX shell or, on Windows, into PowerShell or cmd.exe."""
    quote = _quote_for_windows if sys.platform == "win32" else shlex.quote
    return " ".join(quote(os.fspath(argument)) for argument in arguments)


def _quote_for_windows(argument: str) -> str:
    if re.fullmatch(r"[\w./\\:+=-]+", argument):
        return argument
    # Both shells take double quotes, but expand some of these inside them. Only PowerShell has
    # literal quotes, and it also treats the typographic ones as quotes.
    if re.search('[$`%"\u201c-\u201e]', argument):
        return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", argument) + "'"
    # A backslash before the closing quote would escape it.
    return '"' + re.sub(r"\\+$", r"\g<0>\g<0>", argument) + '"'
