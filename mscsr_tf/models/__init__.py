"""Keras layers and networks, written with `keras.ops` only."""
