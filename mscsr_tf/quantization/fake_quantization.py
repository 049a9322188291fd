"""Int8 arithmetic in floats, for quantization-aware training."""

from typing import Any

import keras
from keras import ops
from keras.quantizers import fake_quant_with_min_max_vars as fake_quant

from mscsr_tf.models.layers import Tensor, serializable
from mscsr_tf.models.lowering import GraphOps, call_lowered
from mscsr_tf.specs.model_card import Ranges


class ClippedOps(GraphOps):
    """Floats with int8's limits, on which a network that was trained for int8 relies."""

    def __init__(self, ranges: Ranges) -> None:
        self.ranges = ranges

    def limit_range(self, x: Tensor, low: float, high: float) -> Tensor:
        return ops.clip(x, low, high)

    def quantize_activation(self, name: str, x: Tensor) -> Tensor:
        return self.limit_range(x, *self.ranges[name])

    def apply_relu(self, name: str, x: Tensor) -> Tensor:
        # A clip would make a second pass, for the lower limit.
        return ops.minimum(ops.relu(x), self.ranges[name][1])

    def quantize_residual(self, x: Tensor, white_level: float) -> Tensor:
        # Steps of exactly one 8-bit level, so that adding it to the skip rounds nothing.
        return self.limit_range(x, -128 * white_level / 255, 127 * white_level / 255)


class FakeQuantizedOps(ClippedOps):
    """What the int8 file computes, with gradients passed straight through the rounding."""

    def limit_range(self, x: Tensor, low: float, high: float) -> Tensor:
        return fake_quant(x, low, high)

    def apply_relu(self, name: str, x: Tensor) -> Tensor:
        return self.quantize_activation(name, ops.relu(x))

    def quantize_difference(self, name: str, x: Tensor) -> Tensor:
        # The same step as the sum, so that adding it rounds nothing.
        low, high = self.ranges[name]
        return self.limit_range(x, 0, high - low)

    def quantize_kernel(self, kernel: Tensor) -> Tensor:
        step = ops.maximum(ops.max(ops.abs(kernel), axis=(0, 1, 2)), 1e-12) / 127
        return kernel + ops.stop_gradient(ops.round(kernel / step) * step - kernel)


@serializable
class Int8Network(keras.Model):
    """A network computed as its int8 file is. Fitting it is quantization-aware training."""

    def __init__(self, network: keras.Model, ranges: Ranges, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.network = network
        self.graph_ops = FakeQuantizedOps(ranges)
        self.built = True

    def call(self, lr: Tensor) -> Tensor:
        return call_lowered(self.network, lr, self.graph_ops)

    def get_config(self) -> dict[str, Any]:
        network = keras.saving.serialize_keras_object(self.network)
        return {"name": self.name, "network": network, "ranges": self.graph_ops.ranges}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Int8Network":
        return cls(
            **{**config, "network": keras.saving.deserialize_keras_object(config["network"])}
        )
