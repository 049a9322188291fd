"""The SOAP optimizer."""

import math
from collections import defaultdict
from operator import itemgetter
from typing import Any

import keras
from keras import ops

from mscsr_tf.models.layers import Tensor, serializable

# Past this side, a factor's eigenvectors cost more time than they save.
_MAX_FACTOR_SIZE = 640

# The momentum, the second moments, and a factor and a basis for each axis.
State = tuple[Tensor, Tensor, list[Tensor], list[Tensor]]


@serializable
class Soap(keras.optimizers.Optimizer):
    """Adam in the eigenbasis of Shampoo's factors: Vyas et al., 2024, arXiv:2409.11321.

    A kernel is taken as a `k·k·in` by `out` matrix, or as `k·k` by `in` by `out` where that matrix
    is too tall. Vectors get plain Adam.

    Args:
        offset_share: The learning rate multiplier for what shifts a whole feature map: biases,
            and the sum of a kernel that reads luma. Features are small compared with brightness,
            so at the full rate these updates deactivate ReLUs permanently.
        refresh_steps: The steps between eigendecompositions.
    """

    def __init__(
        self,
        learning_rate: Any = 4e-3,
        beta_1: float = 0.95,
        beta_2: float = 0.98,
        epsilon: float = 1e-10,
        refresh_steps: int = 60,
        offset_share: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta_1 = beta_1
        self.beta_2 = beta_2
        self.epsilon = epsilon
        self.refresh_steps = refresh_steps
        self.offset_share = offset_share

    def build(self, variables: list[Any]) -> None:
        if self.built:
            return
        super().build(variables)
        self._momentums, self._velocities, self._factors, self._bases = [], [], [], []
        for variable in variables:
            shape = _get_matrix_shape(tuple(variable.shape))
            sides = shape if len(shape) > 1 else ()
            self._momentums.append(self.add_variable(shape, name="momentum"))
            self._velocities.append(self.add_variable(shape, name="velocity"))
            self._factors.append([self.add_variable((n, n), name="factor") for n in sides])
            self._bases.append([self.add_variable((n, n), "identity", name="basis") for n in sides])

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        direction, state = self._compute_direction(self._get_inputs(gradient, variable))
        self._apply_direction(variable, direction, state, learning_rate)

    def _backend_update_step(
        self, grads: list[Tensor], trainable_variables: list[Any], learning_rate: Tensor
    ) -> None:
        """On JAX, variables of one shape are updated by one batch of kernels.

        On a GPU, a deep network's hundreds of small matrix products would take most of a step.
        """
        if keras.backend.backend() != "jax":
            return super()._backend_update_step(grads, trainable_variables, learning_rate)
        groups = defaultdict(list)
        for gradient, variable in zip(grads, trainable_variables, strict=True):
            inputs = self._get_inputs(gradient, variable)
            groups[inputs[0].shape, variable.dtype].append((variable, inputs))
        for group in groups.values():
            variables, inputs = zip(*group, strict=True)
            stacked = keras.tree.map_structure(lambda *tensors: ops.stack(tensors), *inputs)
            results = ops.vectorized_map(self._compute_direction, stacked)
            for index, variable in enumerate(variables):
                direction, state = keras.tree.map_structure(itemgetter(index), results)
                self._apply_direction(variable, direction, state, learning_rate)

    def _get_state_variables(self, variable: Any) -> State:
        index = self._get_variable_index(variable)
        groups = (self._momentums, self._velocities, self._factors, self._bases)
        momentum, velocity, factors, bases = (group[index] for group in groups)
        return momentum, velocity, list(factors), list(bases)

    def _get_inputs(self, gradient: Tensor, variable: Any) -> tuple[Tensor, State]:
        state = keras.tree.map_structure(ops.convert_to_tensor, self._get_state_variables(variable))
        return ops.reshape(ops.cast(gradient, variable.dtype), tuple(state[0].shape)), state

    def _compute_direction(self, inputs: tuple[Tensor, State]) -> tuple[Tensor, State]:
        """The preconditioned momentum and the new state, from the gradient and the old state."""
        gradient, (momentum, velocity, old_factors, old_bases) = inputs
        # Early factors change quickly, so the first bases are refreshed at every step.
        refresh = ops.logical_or(self.iterations % self.refresh_steps == 0, self.iterations < 4)
        factors, bases = [], []
        for axis, (factor, basis) in enumerate(zip(old_factors, old_bases, strict=True)):
            other_axes = [other for other in range(len(gradient.shape)) if other != axis]
            outer_product = ops.tensordot(gradient, gradient, axes=(other_axes, other_axes))
            factors.append(self.beta_2 * factor + (1 - self.beta_2) * outer_product)
            basis, velocity = _refresh_basis(refresh, factors[-1], basis, velocity, axis)
            bases.append(basis)
        momentum = self.beta_1 * momentum + (1 - self.beta_1) * gradient
        velocity = self.beta_2 * velocity + (1 - self.beta_2) * ops.square(_rotate(gradient, bases))
        direction = _rotate(momentum, bases) / (ops.sqrt(velocity) + self.epsilon)
        direction = _rotate(direction, [ops.transpose(basis) for basis in bases])
        return direction, (momentum, velocity, factors, bases)

    def _apply_direction(
        self, variable: Any, direction: Tensor, state: State, learning_rate: Tensor
    ) -> None:
        keras.tree.map_structure(self.assign, self._get_state_variables(variable), state)
        step = ops.cast(self.iterations + 1, variable.dtype)
        bias_correction = ops.sqrt(1 - self.beta_2**step) / (1 - self.beta_1**step)
        step_size = ops.cast(learning_rate, variable.dtype) * bias_correction
        update = ops.reshape(step_size * direction, variable.shape)
        name = self._trainable_variables[self._get_variable_index(variable)].name
        self.assign_sub(variable, update - (1 - self.offset_share) * _get_offset(update, name))

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "beta_1": self.beta_1,
            "beta_2": self.beta_2,
            "epsilon": self.epsilon,
            "refresh_steps": self.refresh_steps,
            "offset_share": self.offset_share,
        }


def _get_offset(update: Tensor, name: str) -> Tensor:
    """The part of a weight's update that shifts a whole feature map."""
    if len(update.shape) == 4 and update.shape[2] == 1:
        return ops.mean(update, axis=(0, 1), keepdims=True)
    return update if name == "bias" else 0


def _get_matrix_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    if len(shape) <= 2:
        return shape
    if math.prod(shape[:-1]) <= _MAX_FACTOR_SIZE:
        return (math.prod(shape[:-1]), shape[-1])
    return (math.prod(shape[:-2]), *shape[-2:])


def _refresh_basis(
    refresh: Tensor, factor: Tensor, basis: Tensor, velocity: Tensor, axis: int
) -> tuple[Tensor, Tensor]:
    """The basis to use for one axis, and the second moments expressed in it."""

    def recompute_basis() -> tuple[Tensor, Tensor]:
        # A diverged run must reach the trainer's check of the loss, not fail inside eigh.
        finite = ops.where(ops.isfinite(factor), factor, 0)
        _, vectors = ops.eigh(finite / (ops.max(ops.abs(finite)) + 1e-30))
        overlap = ops.square(ops.transpose(basis) @ vectors)
        return vectors, ops.moveaxis(ops.tensordot(velocity, overlap, axes=([axis], [0])), -1, axis)

    return ops.cond(refresh, recompute_basis, lambda: (basis, velocity))


def _rotate(x: Tensor, bases: list[Tensor]) -> Tensor:
    # Each product moves the leading axis to the end, so a full round restores the order.
    for basis in bases:
        x = ops.tensordot(x, basis, axes=([0], [0]))
    return x
