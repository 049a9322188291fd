"""The SavedModel's signatures. TF Serving runs no Python, so all of this is TensorFlow ops."""
