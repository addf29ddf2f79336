"""Geometry: what touches what, and where."""
