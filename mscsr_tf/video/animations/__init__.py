"""Animated GIF, PNG, WebP and AVIF, and multi-page TIFF. None of them needs PyAV."""
