"""Runs the paper's studies, and writes each one's table and plot. The same command resumes.

The paper's own budget is --recipe paper --epochs 80.
"""

import argparse
from pathlib import Path

from studies import ablations, costs, pretrained
from studies.study import Study
from training_runs import DEFAULT_OUTPUT_DIRECTORY, TrainingRunCache

from mscsr_tf.errors import InputError
from mscsr_tf.inference.runtime import get_core_count
from mscsr_tf.training.backends import create_backend

STUDIES = {
    "costs": costs.measure_costs,
    "sizes": ablations.compare_kernel_sizes,
    "seeds": ablations.compare_seeds,
    "epochs": ablations.plot_epochs,
    "scores": pretrained.score_test_sets,
    "pictures": pretrained.score_each_image,
    "back-projection": pretrained.compare_back_projection,
    "batch-norm": ablations.compare_batch_norm,
    "winners": pretrained.plot_winning_sizes,
}
DEFAULT_STEPS = 600


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{name:17}{study.__doc__}" for name, study in STUDIES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("studies", nargs="*", metavar="STUDY", help="of those below (default: all)")
    add("--data", type=Path, nargs="+", required=True, help="T91 and BSDS500's training set")
    add("--test", type=Path, required=True, help="the directory of set5, set14, b100 and bsd500")
    add("--output", type=Path, default=DEFAULT_OUTPUT_DIRECTORY)
    add("--threads", type=int, default=get_core_count())
    add("--recipe", choices=["paper"], help="(default: the default recipe)")
    add("--mixed-precision", action="store_true")
    add = (
        parser.add_argument_group("length of each run").add_mutually_exclusive_group().add_argument
    )
    add("--steps", type=int, help=f"(default: {DEFAULT_STEPS})")
    add("--minutes", type=float)
    add("--epochs", type=int)
    options = parser.parse_args()
    if unknown := set(options.studies) - set(STUDIES):
        parser.error(f"expected studies among {', '.join(STUDIES)}, received {', '.join(unknown)}")
    if (options.steps, options.minutes, options.epochs) == (None, None, None):
        options.steps = DEFAULT_STEPS
    return options


if __name__ == "__main__":
    options = parse_arguments()
    backend = create_backend(options.threads)
    options.output.mkdir(parents=True, exist_ok=True)
    training_runs = TrainingRunCache(options.data, options.output, options.threads)
    budget = {
        name: getattr(options, name)
        for name in ("steps", "minutes", "epochs", "recipe", "mixed_precision")
    }
    try:
        for name in options.studies or STUDIES:
            print(f"\n{STUDIES[name].__doc__}", flush=True)
            STUDIES[name](Study(name, training_runs, budget, options.test, backend))
    except InputError as error:
        raise SystemExit(str(error)) from error
    print(f"\nThe tables and plots are in {options.output}.")
