"""The package's exception, and one-line messages for users."""

import traceback

# The extra that installs each optional top-level module.
_EXTRA_BY_MODULE = {
    module: extra
    for extra, modules in {
        "train": "cachetools filelock keras matplotlib skimage tensorboardX tensorflow "
        "tensorflow_serving threadpoolctl",
        "jax": "jax jaxlib",
        "video": "av",
        "onnx": "onnx onnxruntime",
        "heic": "pillow_heif",
        "perceptual": "huggingface_hub safetensors",
    }.items()
    for module in modules.split()
}


class InputError(ValueError):
    """An unusable image, model, directory or setting. The message is one line for users."""


def format_error(error: Exception) -> str:
    """One line for users."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return " ".join(str(error).splitlines()) or type(error).__name__


def format_import_error(error: Exception) -> str | None:
    """One line that names the library whose import raised `error`, or None for any other error.

    An installed library can raise any exception type on import, so the traceback decides.
    """
    # Libraries whose top-level code was running, outermost first.
    modules = [
        frame.f_globals.get("__name__", "")
        for frame, _ in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_name == "<module>"
    ]
    if isinstance(error, ImportError) and error.name:
        modules.append(error.name)
    packages = [module.partition(".")[0] for module in modules]
    libraries = [name for name in packages if name not in (__package__, "__main__")]
    if not libraries:
        return None
    # The innermost optional library is the cause: Keras fails whenever its backend does.
    library = next((name for name in reversed(libraries) if name in _EXTRA_BY_MODULE), libraries[0])
    requirement = f".[{_EXTRA_BY_MODULE[library]}]" if library in _EXTRA_BY_MODULE else "."
    if isinstance(error, ModuleNotFoundError) and error.name == library:
        cause = "is not installed"
    else:
        cause = f"is installed but fails to import ({format_error(error)[:200].strip()})"
    return f'{library} {cause}. In a checkout of mscsr, run: pip install "{requirement}"'
