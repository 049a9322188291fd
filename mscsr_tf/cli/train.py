import argparse
import shlex
from pathlib import Path

from mscsr_tf.cli import train_options
from mscsr_tf.cli.native_logs import import_keras, suppress_native_stderr
from mscsr_tf.cli.options import format_command
from mscsr_tf.errors import InputError
from mscsr_tf.specs.architecture import PRESETS
from mscsr_tf.training.run_directory import find_run

EXAMPLES = """examples:
  mscsr train --data my_images --scale 3 --minutes 30
  mscsr train --from photo --data my_images --minutes 5
  KERAS_BACKEND=jax mscsr train --config run.toml"""

add_arguments = train_options.add_arguments


def run(arguments: argparse.Namespace) -> None:
    options = train_options.parse_options(arguments.arguments)
    output, thread_count, worker_count = (
        options.pop(name, None) for name in train_options.EXECUTION_OPTIONS
    )
    if thread_count is not None and thread_count < 1:
        raise InputError(f"Expected --threads above 0, received {thread_count}.")
    if worker_count is not None and worker_count < 0:
        raise InputError(f"Expected --workers of 0 or more, received {worker_count}.")
    run_directory, config = find_run(
        options, Path(output) if output else None, train_options.parse_card_command
    )

    import_keras()
    from mscsr_tf.training.backends import create_backend
    from mscsr_tf.training.session import run_training

    backend = create_backend(thread_count)
    command = shlex.join(["python", "train.py", *arguments.arguments])
    result = run_training(config, run_directory, backend, command, options, worker_count)
    if not backend.is_chief:
        return
    with suppress_native_stderr():
        backend.write_model_files(run_directory)

    best, first = result.best_row, result.first_row
    gain = f" and {best.psnr - first.psnr:+.2f} dB over its start" if config.start else ""
    if best.perceptual_distance is not None:
        print(
            f"Perceptual distance {best.perceptual_distance:.4f}, "
            f"from {first.perceptual_distance:.4f} at its start."
        )
    # A bare "photo" would name the pretrained model, not this directory.
    is_reserved = str(run_directory) in (*PRESETS, "bicubic")
    model = format_command([f"./{run_directory}" if is_reserved else run_directory])
    print(
        f"Validation PSNR {best.psnr:.2f} dB: "
        f"{best.psnr - best.bicubic_psnr:+.2f} dB over bicubic{gain}.\n"
        f"Use it:    mscsr upscale IMAGE -o OUTPUT --model {model}\n"
        f"Export it: mscsr export {model} -o model.tflite"
    )
