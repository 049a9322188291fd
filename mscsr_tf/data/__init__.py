"""Training images, degradations and patch sampling, in NumPy."""
