"""Runs a Keras model on NumPy images."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import keras
import numpy as np
from keras import ops

from mscsr_tf.imaging.image import get_max_value
from mscsr_tf.models.layers import Tensor

_MAX_BATCH_PIXELS = 2**17


def to_input_batch(images: np.ndarray | Sequence[np.ndarray]) -> np.ndarray:
    """uint8 or uint16 `[H,W,C]` images of one shape, as float32 `[N,H,W,C]` in 0 to 1."""
    batch = np.stack(list(images))
    return batch.astype(np.float32) / np.float32(get_max_value(batch.dtype))


def duplicate_single_image(batch: Tensor) -> Tensor:
    """On TensorFlow, a batch of one as a batch of two. Any other batch is returned as it is.

    With oneDNN on a CPU without AVX-512, TensorFlow 2.22 runs every float32 convolution of a batch
    of one hundreds of times slower.
    """
    if batch.shape[0] != 1 or keras.backend.backend() != "tensorflow":
        return batch
    return ops.concatenate([batch, batch])


def group_into_batches(images: Sequence[np.ndarray]) -> list[list[int]]:
    """The indices of `images`, in groups of one shape and of bounded size."""
    groups = defaultdict(list)
    for index, image in enumerate(images):
        groups[image.shape, image.dtype].append(index)
    batches = []
    for (shape, _), indices in groups.items():
        batch_count = -(-len(indices) * shape[0] * shape[1] // _MAX_BATCH_PIXELS)
        batches += np.array_split(indices, min(batch_count, len(indices)))
    return [batch.tolist() for batch in batches]


def predict_images(
    model: Callable[[Tensor], Tensor], images: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """The model's output for each `[H,W,C]` image, in 0 to 255, unrounded and unclipped."""
    outputs: dict[int, np.ndarray] = {}
    for indices in group_into_batches(images):
        sr = model(to_input_batch([images[index] for index in indices]))
        outputs.update(zip(indices, 255 * ops.convert_to_numpy(sr), strict=True))
    return [outputs[index] for index in range(len(images))]
