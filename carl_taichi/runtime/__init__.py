"""What every kernel stands on: the Taichi runtime, tracing, vector maths and random numbers."""
