"""Storage: the state, declared once, and the Taichi fields that hold it."""
