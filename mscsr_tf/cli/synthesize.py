import argparse
from pathlib import Path

from mscsr_tf.data.synthetic import KINDS, write_images

EXAMPLES = """examples:
  mscsr synthesize synthetic
  mscsr synthesize pages --kinds text --count 100 --seed 2
  mscsr train --from photo --data pages"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, help="gets one subdirectory for each kind")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--count", type=int, default=25, help="images of each kind (default: 25)")
    parser.add_argument("--seed", type=int, default=0, help="another seed gives other images")


def run(options: argparse.Namespace) -> None:
    write_images(options.directory, options.kinds, options.count, options.seed)
    print(f"Wrote {len(options.kinds) * options.count} images to {options.directory}")
