"""A policy, what it was trained in, and its file. Nothing here knows how it was trained."""
