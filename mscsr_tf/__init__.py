"""Upscale images with the multi-scale competitive CNN."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mscsr_tf.data.tf_dataset import pair_dataset
    from mscsr_tf.errors import InputError
    from mscsr_tf.inference.upscaler import Upscaler
    from mscsr_tf.models.builder import build_network
    from mscsr_tf.models.layers import CompetitiveBlock
    from mscsr_tf.quantization.storage import load_model
    from mscsr_tf.specs.architecture import Architecture
    from mscsr_tf.training.fitted_model import save_run
    from mscsr_tf.training.losses import patch_rms
    from mscsr_tf.training.optimizers import Soap
    from mscsr_tf.video.frames import upscale_frames

__version__ = "0.5.0"
__all__ = [
    "Architecture",
    "CompetitiveBlock",
    "InputError",
    "Soap",
    "Upscaler",
    "build_network",
    "load_model",
    "pair_dataset",
    "patch_rms",
    "save_run",
    "upscale_frames",
]

# Imported on first use, so that upscaling never needs TensorFlow.
_MODULES = {
    "Architecture": "specs.architecture",
    "CompetitiveBlock": "models.layers",
    "InputError": "errors",
    "Soap": "training.optimizers",
    "Upscaler": "inference.upscaler",
    "build_network": "models.builder",
    "load_model": "quantization.storage",
    "pair_dataset": "data.tf_dataset",
    "patch_rms": "training.losses",
    "save_run": "training.fitted_model",
    "upscale_frames": "video.frames",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
