"""The `mscsr` command. Each subcommand is a module with `add_arguments`, `run` and `EXAMPLES`."""

import argparse
import logging
import sys
from collections.abc import Sequence
from contextlib import nullcontext

from mscsr_tf.cli.process import (
    configure_output_streams,
    exit_on_termination,
    expand_wildcards,
    freeze_new_objects,
)
from mscsr_tf.errors import InputError, format_error, format_import_error


def _load_command(arguments: list[str]) -> argparse.ArgumentParser:
    """Import only the subcommand in use, which keeps start-up short."""
    from PIL import Image

    from mscsr_tf.cli.parser import create_parser

    # The reader has its own limit, which allows for 200-megapixel phones.
    Image.MAX_IMAGE_PIXELS = None
    return create_parser(arguments[:1])


def main(arguments: Sequence[str] | None = None) -> int:
    owns_process = arguments is None
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if sys.platform == "win32":
        arguments = expand_wildcards(arguments)

    try:
        with configure_output_streams(), exit_on_termination():
            # This handler looks up sys.stderr for each record, so it follows redirections.
            logging.basicConfig(format="%(message)s", handlers=filter(None, [logging.lastResort]))
            with freeze_new_objects() if owns_process else nullcontext():
                parser = _load_command(arguments)
            options = parser.parse_args(arguments)
            options.arguments = arguments[1:]
            return options.run(options) or 0
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        message = format_import_error(error)
        if message is None and not isinstance(error, InputError | OSError):
            raise
        print(f"mscsr: {message or format_error(error)}", file=sys.stderr)
        return 1
