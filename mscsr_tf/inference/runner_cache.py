"""The runners of one model, each loaded on first use."""

import os
import threading
from pathlib import Path
from typing import Any

from mscsr_tf.errors import InputError
from mscsr_tf.inference.model_resolution import find_tflite
from mscsr_tf.inference.runtime import BicubicRunner, LiteRtRunner, Runner
from mscsr_tf.inference.sizing import Size, select_scale_sequence
from mscsr_tf.specs.architecture import SCALES
from mscsr_tf.specs.model_directory import find_model, list_pretrained_names

BICUBIC = "bicubic"


def is_builtin_model(model: object) -> bool:
    """Whether `model` names something that exists at every scale."""
    return model == BICUBIC or model in list_pretrained_names()


class RunnerCache:
    """Thread-safe. A pickled copy loads its own runners.

    Attributes:
        model: A built-in model's name, or an absolute path.
        fixed_scale: The scale of a run or an export, and None for a built-in model.
    """

    def __init__(self, model: str | os.PathLike[str], thread_count: int, device: str) -> None:
        self._thread_count = thread_count
        self._device = device
        self._lock = threading.Lock()
        self._runners: dict[tuple[int, bool, str], Runner] = {}
        self._runners_by_path: dict[Path, Runner] = {}
        self.model: str | Path = str(model)
        self.fixed_scale: int | None = None
        if not is_builtin_model(model):
            self.model = find_model(Path(model), None).absolute()
            self.fixed_scale = self._load_file(find_tflite(self.model, high_bit_depth=False)).scale

    def __reduce__(self) -> tuple[Any, ...]:
        return RunnerCache, (self.model, self._thread_count, self._device)

    def select_scales(self, size: Size, output_size: Size) -> tuple[int, ...]:
        """The scales to run in sequence. A run or an export is applied only once."""
        if self.fixed_scale is None:
            return select_scale_sequence(size, output_size, SCALES)
        scales = select_scale_sequence(size, output_size, [self.fixed_scale])
        if len(scales) > 1:
            raise InputError(
                f"{self.model} upscales by {self.fixed_scale}, which can't take "
                f"{size[0]}x{size[1]} to {output_size[0]}x{output_size[1]}."
            )
        return scales

    def get_runner(self, scale: int, high_bit_depth: bool, channel_count: int) -> Runner:
        input_kind = "luma" if channel_count == 1 else "rgb"
        key = scale, high_bit_depth, input_kind
        with self._lock:
            if key not in self._runners:
                self._runners[key] = (
                    BicubicRunner(scale)
                    if self.model == BICUBIC
                    else self._load_file(
                        find_tflite(find_model(self.model, scale), high_bit_depth, input_kind)
                    )
                )
            return self._runners[key]

    def _load_file(self, path: Path) -> Runner:
        if path not in self._runners_by_path:
            self._runners_by_path[path] = LiteRtRunner(path, self._thread_count, self._device)
        return self._runners_by_path[path]
