"""What every kernel stands on: the Taichi runtime, tracing, the kernel cache, vector maths and random numbers."""

import time

IMPORTED_AT = time.time()  # the package imports this first, so a file that is older is the one that was imported
