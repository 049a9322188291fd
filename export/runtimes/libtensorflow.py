"""Runs a SavedModel through TensorFlow's C API, without the Python package."""

import ctypes
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np

# From tensorflow/c/tf_datatype.h, and sizeof(TF_TString).
_TF_UINT8, _TF_STRING = 4, 7
_STRING_BYTES = 24


class _Output(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


# The result type and the argument types of each function, from tensorflow/c/c_api.h.
_PROTOTYPES = {
    "TF_Version": (c_char_p, []),
    "TF_NewStatus": (c_void_p, []),
    "TF_GetCode": (c_int, [c_void_p]),
    "TF_Message": (c_char_p, [c_void_p]),
    "TF_NewGraph": (c_void_p, []),
    "TF_NewSessionOptions": (c_void_p, []),
    "TF_LoadSessionFromSavedModel": (
        c_void_p,
        [c_void_p, c_void_p, c_char_p, POINTER(c_char_p), c_int, *[c_void_p] * 3],
    ),
    "TF_GraphOperationByName": (c_void_p, [c_void_p, c_char_p]),
    "TF_SessionRun": (
        None,
        [*[c_void_p] * 4, c_int, c_void_p, c_void_p, c_int, c_void_p, c_int, c_void_p, c_void_p],
    ),
    "TF_AllocateTensor": (c_void_p, [c_int, POINTER(c_int64), c_int, c_size_t]),
    "TF_DeleteTensor": (None, [c_void_p]),
    "TF_TensorData": (c_void_p, [c_void_p]),
    "TF_TensorByteSize": (c_size_t, [c_void_p]),
    "TF_NumDims": (c_int, [c_void_p]),
    "TF_Dim": (c_int64, [c_void_p, c_int]),
    "TF_StringInit": (None, [c_void_p]),
    "TF_StringCopy": (None, [c_void_p, c_char_p, c_size_t]),
    "TF_StringGetDataPointer": (c_void_p, [c_void_p]),
    "TF_StringGetSize": (c_size_t, [c_void_p]),
}


class Session:
    """A SavedModel, loaded by the C++ `LoadSavedModel` with the `serve` tag."""

    def __init__(self, library_path: Path, version_directory: Path) -> None:
        self._api = api = ctypes.CDLL(library_path)
        for name, (result_type, argument_types) in _PROTOTYPES.items():
            getattr(api, name).restype, getattr(api, name).argtypes = result_type, argument_types
        self.library_version = api.TF_Version().decode()
        self._status, self._graph = api.TF_NewStatus(), api.TF_NewGraph()
        self._session = api.TF_LoadSessionFromSavedModel(
            api.TF_NewSessionOptions(), None, bytes(version_directory), (c_char_p * 1)(b"serve"), 1,
            self._graph, None, self._status,
        )  # fmt: skip
        self._check_status()

    def run_on_pixels(self, input_name: str, output_name: str, pixels: np.ndarray) -> np.ndarray:
        """Feed and fetch uint8 tensors."""
        api = self._api
        tensor = self._allocate_tensor(_TF_UINT8, pixels.shape, pixels.nbytes)
        ctypes.memmove(api.TF_TensorData(tensor), pixels.tobytes(), pixels.nbytes)
        result = self._run(input_name, output_name, tensor)
        shape = [api.TF_Dim(result, axis) for axis in range(api.TF_NumDims(result))]
        content = ctypes.string_at(api.TF_TensorData(result), api.TF_TensorByteSize(result))
        api.TF_DeleteTensor(result)
        return np.frombuffer(content, np.uint8).reshape(shape)

    def run_on_bytes(self, input_name: str, output_name: str, content: bytes) -> bytes:
        """Feed and fetch string tensors of one element."""
        api = self._api
        tensor = self._allocate_tensor(_TF_STRING, (1,), _STRING_BYTES)
        api.TF_StringInit(api.TF_TensorData(tensor))
        api.TF_StringCopy(api.TF_TensorData(tensor), content, len(content))
        result = self._run(input_name, output_name, tensor)
        string = api.TF_TensorData(result)
        output = ctypes.string_at(api.TF_StringGetDataPointer(string), api.TF_StringGetSize(string))
        api.TF_DeleteTensor(result)
        return output

    def _allocate_tensor(self, dtype: int, shape: tuple[int, ...], byte_count: int) -> int:
        dimensions = (c_int64 * len(shape))(*shape)
        return self._api.TF_AllocateTensor(dtype, dimensions, len(shape), byte_count)

    def _run(self, input_name: str, output_name: str, tensor: int) -> c_void_p:
        """Takes ownership of `tensor`, and gives the caller that of the result."""
        feed, fetch = self._find_output(input_name), self._find_output(output_name)
        result = c_void_p()
        self._api.TF_SessionRun(
            self._session, None, byref(feed), byref(c_void_p(tensor)), 1,
            byref(fetch), byref(result), 1, None, 0, None, self._status,
        )  # fmt: skip
        self._api.TF_DeleteTensor(tensor)
        self._check_status()
        return result

    def _find_output(self, tensor_name: str) -> _Output:
        name, _, index = tensor_name.rpartition(":")
        return _Output(self._api.TF_GraphOperationByName(self._graph, name.encode()), int(index))

    def _check_status(self) -> None:
        if self._api.TF_GetCode(self._status):
            raise RuntimeError(self._api.TF_Message(self._status).decode())
