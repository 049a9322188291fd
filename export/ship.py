"""Make a finished run a pretrained model, with its scores: python export/ship.py RUN NAME TESTS"""

import argparse
import shutil
from dataclasses import replace
from pathlib import Path

from mscsr_tf import Upscaler
from mscsr_tf.atomic import create_temporary_path
from mscsr_tf.evaluation.evaluate import compute_mean_score, score_file
from mscsr_tf.exporting.model_files import export_model_directory
from mscsr_tf.imaging.directories import find_images
from mscsr_tf.specs.model_card import read_card, write_card
from mscsr_tf.specs.model_directory import get_pretrained_directory

PURPOSES = {
    "photo": "Faithful results from compressed or aliased images.",
    "sharp": "The crispest look; it invents plausible detail.",
    "quality": "The highest PSNR from clean images.",
    "fast": "Speed, on clean images.",
    "video": "Compressed footage, at speed.",
    "paper-shallow": "The paper's shallow network, for research.",
    "paper-deep": "The paper's deep network, for research.",
}
TEST_SETS = ("Set5", "Set14", "B100")


def compute_scores(model_directory: Path, test_directory: Path) -> dict[str, float]:
    upscaler, scores = Upscaler(model_directory), {}
    for name in TEST_SETS:
        paths = find_images(test_directory / name.lower())
        mean = compute_mean_score(score_file(upscaler, path, int(upscaler.scale)) for path in paths)
        scores |= {name: round(mean.psnr, 2), f"{name} RGB": round(mean.rgb_psnr, 2)}
    return scores


def ship_run(run_directory: Path, name: str, test_directory: Path) -> None:
    card = replace(read_card(run_directory), purpose=PURPOSES[name])
    output_directory = get_pretrained_directory(name, card.architecture.scale)
    # float16 halves the largest files, which keeps the wheel under 40 MB.
    float_precision = "float16" if card.architecture.weight_count > 215_000 else "float32"
    with create_temporary_path(output_directory) as temporary_directory:
        export_model_directory(run_directory, card, temporary_directory, float_precision)
        scores = compute_scores(temporary_directory, test_directory)
        write_card(temporary_directory, replace(read_card(temporary_directory), scores=scores))
        shutil.rmtree(output_directory, ignore_errors=True)
        temporary_directory.rename(output_directory)
    print(output_directory.name, scores)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run_directory", type=Path)
    parser.add_argument("name", choices=PURPOSES)
    parser.add_argument("test_directory", type=Path, help="holds set5, set14 and b100")
    ship_run(**vars(parser.parse_args()))
