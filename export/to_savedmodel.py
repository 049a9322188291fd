"""Write a SavedModel: python export/to_savedmodel.py NAME|PATH [--scale N] -o PATH"""

import sys

from mscsr_tf.cli import main

if __name__ == "__main__":
    sys.exit(main(["export", "--format", "savedmodel", *sys.argv[1:]]))
