"""Int8 calibration and quantization-aware networks."""
