"""Architectures and the schemas of stored files. No Keras."""
