import argparse
import textwrap

from mscsr_tf.specs.architecture import SCALES
from mscsr_tf.specs.model_card import ModelCard
from mscsr_tf.specs.model_directory import (
    DEFAULT_MODEL,
    DEFAULT_VIDEO_MODEL,
    find_card,
    list_pretrained_names,
)

EXAMPLES = """examples:
  mscsr models
  mscsr models photo
  mscsr models runs/mine
"""
_LINE_WIDTH = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", metavar="NAME|PATH", help="show this model's card")


def run(options: argparse.Namespace) -> None:
    if options.model is None:
        _print_table()
        return
    scales = SCALES if options.model in list_pretrained_names() else [None]
    _print_cards(options.model, [find_card(options.model, scale)[1] for scale in scales])


def _print_table() -> None:
    rows = [("NAME", "CHANNELS", "PURPOSE")]
    for name in list_pretrained_names():
        card = find_card(name, SCALES[0])[1]
        first_sentence = card.purpose.partition(". ")[0].removesuffix(".")
        rows.append((name, "RGB" if card.architecture.channels == 3 else "luma", first_sentence))
    name_width = max(len(row[0]) for row in rows)
    for name, channels, purpose in rows:
        print(f"{name:{name_width}}  {channels:8}  {purpose}")
    print(
        f"\nEach has scales {', '.join(map(str, SCALES))}. The default is {DEFAULT_MODEL}, and "
        f"{DEFAULT_VIDEO_MODEL} for video. For details: mscsr models NAME"
    )


def _print_cards(model: str, cards: list[ModelCard]) -> None:
    print(model + " (default)" * (model == DEFAULT_MODEL))
    first = cards[0]
    license_line = first.license and f"License: {first.license}"
    for paragraph in (first.purpose, license_line, *(f"Data: {data}" for data in first.data)):
        if paragraph:
            print(
                textwrap.fill(paragraph, _LINE_WIDTH, initial_indent="  ", subsequent_indent="  ")
            )
    for card in cards:
        print(f"  x{card.architecture.scale}, {card.precision}: {card.architecture}")
        if card.scores:
            scores = ", ".join(f"{name} {psnr:.2f} dB" for name, psnr in card.scores.items())
            print(f"      PSNR: {scores}")
        for record in card.training:
            print(f"      {record.minutes:g} min, {record.steps:,} steps: {record.command}")
