"""Computations that every Keras backend must agree on.

As a program, it runs `mscsr train` commands and then saves those results, all on a simulated host
without TensorFlow and LiteRT: `python backend_cases.py RESULTS.npz COMMANDS_AS_JSON`.
"""

import json
import sys

import numpy as np


def compute_layer_outputs():
    from helpers import create_random_network, load_photo_crop
    from training_helpers import ARCHITECTURES

    from mscsr_tf.models.dft_convolution import DftOps
    from mscsr_tf.models.lowering import call_lowered
    from mscsr_tf.quantization.calibration import calibrate_ranges
    from mscsr_tf.quantization.fake_quantization import Int8Network
    from mscsr_tf.specs.architecture import Architecture

    outputs, image = {}, load_photo_crop(12, 12)
    lr = np.float32([image, image[::-1]]) / 255
    for name in ("alternating", "paper-batch-norm", "rgb"):
        network = create_random_network(ARCHITECTURES[name])
        outputs[name] = network(lr[..., : ARCHITECTURES[name].channels])
    outputs["int8"] = Int8Network(network, calibrate_ranges(network, [image]))(lr)
    # Kernels of size 15 always take the DFT.
    network = create_random_network(Architecture("paper", ((3, 15), (3,)), 2))
    outputs["dft"] = call_lowered(network, lr[..., :1], DftOps("float32"))
    return {name: np.array(output) for name, output in outputs.items()}


def compute_optimizer_updates():
    import keras

    from mscsr_tf.training.recipes import RECIPES

    updates = {}
    for recipe in ("default", "paper"):
        # Square matrices have full-rank factors, so their eigenvectors are determined.
        shapes = {"a": (2, 2, 1, 4), "b": (2, 2, 1, 4), "reconstruction": (3, 3), "c": (3,)}
        variables = []
        for name, shape in shapes.items():
            with keras.name_scope(name):
                variables.append(keras.Variable(np.zeros(shape, np.float32), name="kernel"))
        optimizer, rng = (
            RECIPES[recipe].create_per_layer_optimizer(0.1, 1.0),
            np.random.default_rng(0),
        )
        optimizer.build(variables)
        # Past the first steps, whose updates are sign functions of rounding errors.
        for variable in optimizer.variables:
            if "velocity" in variable.name:
                variable.assign(np.ones(variable.shape, np.float32))
        for _ in range(6):
            gradients = [np.float32(rng.normal(size=shape)) for shape in shapes.values()]
            optimizer.apply(list(map(keras.ops.convert_to_tensor, gradients)), variables)
        updates[recipe] = np.concatenate([variable.numpy().ravel() for variable in variables])
    return updates


if __name__ == "__main__":
    sys.modules.update(tensorflow=None, ai_edge_litert=None, av=None)
    from mscsr_tf.cli import main

    statuses = [main(["train", *command]) for command in json.loads(sys.argv[2])]
    np.savez(
        sys.argv[1], statuses=statuses, **compute_layer_outputs(), **compute_optimizer_updates()
    )
