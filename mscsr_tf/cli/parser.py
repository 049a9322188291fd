"""The argument parser, its help and its shell completion."""

import argparse
from collections.abc import Collection
from importlib import import_module
from typing import Any, NoReturn

from mscsr_tf import __version__
from mscsr_tf.specs.model_directory import list_pretrained_names

COMMANDS = {
    "upscale": "Upscale images, videos and directories of them.",
    "compare": "Write a web page that slides between bicubic and the models.",
    "evaluate": "Score models on directories of high-resolution images.",
    "models": "Show the pretrained models.",
    "train": "Train a network, or fine-tune one.",
    "export": "Write a SavedModel, a TFLite file or an ONNX file.",
    "synthesize": "Draw text, screenshots, line art and facades to train on.",
}
_EXAMPLES = """examples:
  mscsr upscale cat.jpg -o cat-x2.jpg
  mscsr upscale --help
  source <(mscsr --completion bash)
"""
# The shells of shtab, which is imported only to print a script.
_SHELLS = ("bash", "zsh", "fish", "tcsh", "powershell")


class _Parser(argparse.ArgumentParser):
    """The epilog holds examples. The help adds the model names."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, **settings)

    def format_help(self) -> str:
        names = ", ".join(list_pretrained_names())
        return f"{super().format_help()}\npretrained models (see `mscsr models`):\n  {names}\n"

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


class _PrintCompletion(argparse.Action):
    def __call__(
        self, parser: argparse.ArgumentParser, namespace: Any, shell: Any, *_: Any
    ) -> None:  # type: ignore[override]
        import shtab

        print(shtab.complete(create_parser(COMMANDS, shtab.FILE), shell))
        parser.exit()


def create_parser(
    loaded_commands: Collection[str], path_completer: object = None
) -> argparse.ArgumentParser:
    """A parser that lists every subcommand, and has the arguments of `loaded_commands`."""
    parser = _Parser(
        prog="mscsr",
        description="Upscale images and videos with a multi-scale competitive CNN.",
        epilog=_EXAMPLES,
    )
    parser.add_argument("--version", action="version", version=f"mscsr {__version__}")
    parser.add_argument(
        "--completion",
        action=_PrintCompletion,
        choices=_SHELLS,
        default=argparse.SUPPRESS,
        help="print a shell completion script",
    )
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if name in loaded_commands:
            module = import_module(f"{__package__}.{name}")
            subparser.epilog = getattr(module, "EXAMPLES", None)
            module.add_arguments(subparser)
            subparser.set_defaults(run=module.run)
            if path_completer:
                _add_completers(subparser, path_completer)
    return parser


def _add_completers(parser: argparse.ArgumentParser, path_completer: object) -> None:
    """Complete model names and paths. Afterwards `parser` is unfit for parsing."""
    for action in parser._actions:
        if action.dest in ("model", "models") and action.option_strings:
            action.choices = list_pretrained_names()
        elif not (action.choices or action.nargs == 0 or action.type in (int, float)):
            action.complete = path_completer  # type: ignore[attr-defined]
