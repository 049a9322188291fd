"""Images and image files, on NumPy."""
