"""Arenas on the NumPy side: the built-in one, mesh files, and what is worked out from them once."""
