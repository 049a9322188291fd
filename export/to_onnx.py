"""Write an ONNX file: python export/to_onnx.py NAME|PATH [--scale N] -o PATH"""

import sys

from mscsr_tf.cli import main

if __name__ == "__main__":
    sys.exit(main(["export", "--format", "onnx", *sys.argv[1:]]))
