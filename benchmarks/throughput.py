"""Patches a second through `train.py`, validation and checkpoints included.

Every argument goes to `train.py`. The first tenth of the run, which warms up, is left out.
"""

import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path

TRAIN_SCRIPT = Path(__file__).parents[1] / "train.py"


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        run_directory = Path(temporary_directory, "run")
        command = [sys.executable, TRAIN_SCRIPT, *sys.argv[1:], "--output", run_directory]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        batch_size = json.loads((run_directory / "settings.json").read_bytes())["batch_size"] or 16
        with (run_directory / "log.csv").open() as file:
            _, first, *_, last = csv.DictReader(file)
    step_count, minutes = (float(last[key]) - float(first[key]) for key in ("step", "minutes"))
    print(output.splitlines()[0])
    print(f"{step_count * batch_size / minutes / 60:,.0f} patches a second")


if __name__ == "__main__":
    main()
