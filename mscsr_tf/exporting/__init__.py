"""SavedModel, TFLite and ONNX exports, each checked against the Keras model."""
