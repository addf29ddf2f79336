"""The bridge between the Taichi fields and torch."""
