import json
import shutil

import pytest
from helpers import TINY, find_free_port
from training_helpers import (
    assert_close_updates,
    read_log,
    start_process,
    train_until_interrupt,
    wait_for_process,
)

from mscsr_tf.training.checkpoint import load_checkpoint

TWO_DEVICES = """
import sys, tensorflow as tf
from mscsr_tf.cli import main
cpu, = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from mscsr_tf.training.backends import tensorflow_backend
tensorflow_backend.choose_strategy = lambda: tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
sys.exit(main(["train", *sys.argv[1:]]))
"""


def test_paper_form_trains_on_two_devices(training_images, tmp_path):
    network = ["--model", "{3,5}-7-3", "--width", 32, "--learning-rate", 1e-2, "--steps", 60]
    arguments = [*network, "--data", training_images, "-o", tmp_path]
    assert "2 replicas" in wait_for_process(start_process(*arguments, script=("-c", TWO_DEVICES)))
    last_row = read_log(tmp_path)[-1]
    assert float(last_row["psnr"]) > float(last_row["bicubic_psnr"]) + 0.2


@pytest.mark.usefixtures("skip_conversion")
def test_two_devices_and_two_workers_match_one_device(mscsr, training_images, tmp_path):
    options = ["--learning-rate", 3e-2, "--last-layer-rate", 1e-2, "--patch-reuse", 2]
    arguments = [*TINY, *options, "--data", training_images, "--steps", 40, "-o"]
    # All continue from one checkpoint, since SOAP's first bases depend on rounding errors.
    train_until_interrupt(mscsr, 7, *arguments, tmp_path / "single")
    start = load_checkpoint(tmp_path / "single")
    for name in ("devices", "worker-0", "worker-1"):
        shutil.copytree(tmp_path / "single", tmp_path / name)

    cluster = {"worker": [f"127.0.0.1:{find_free_port()}" for _ in range(2)]}
    configs = [{"cluster": cluster, "task": {"type": "worker", "index": index}} for index in (0, 1)]
    processes = [
        start_process(*arguments, tmp_path / f"worker-{index}", TF_CONFIG=json.dumps(config))
        for index, config in enumerate(configs)
    ]
    processes.append(start_process(*arguments, tmp_path / "devices", script=("-c", TWO_DEVICES)))
    try:
        for process in processes:
            assert "2 replicas" in wait_for_process(process)
    finally:
        for process in processes:
            process.kill()
    assert mscsr("train", *arguments, tmp_path / "single")[0] == 0

    assert load_checkpoint(tmp_path / "worker-1").state.step == start.state.step == 28
    for name in ("devices", "worker-0"):
        assert_close_updates(tmp_path / name, tmp_path / "single", start, tolerance=1e-3)
