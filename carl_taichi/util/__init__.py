"""Checks of arguments, and careful reading and writing of files. Nothing here needs Taichi."""
