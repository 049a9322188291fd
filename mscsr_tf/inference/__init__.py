"""Running TFLite models on images, without TensorFlow."""
