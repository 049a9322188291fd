import sys

from mscsr_tf.cli import main

sys.exit(main())
