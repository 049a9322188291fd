"""Write a TFLite file: python export/to_tflite.py NAME|PATH [--scale N] -o PATH"""

import sys

from mscsr_tf.cli import main

if __name__ == "__main__":
    sys.exit(main(["export", "--format", "tflite", *sys.argv[1:]]))
