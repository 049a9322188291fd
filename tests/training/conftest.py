import pytest


@pytest.fixture
def skip_conversion(monkeypatch):
    """A finished run writes no TFLite files, which saves seconds where a test doesn't use them."""
    from mscsr_tf.training.backends.tensorflow_backend import TensorFlowBackend

    monkeypatch.setattr(TensorFlowBackend, "write_model_files", lambda *_: None)
