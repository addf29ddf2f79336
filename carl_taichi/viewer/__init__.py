"""The viewer, in Taichi's GGUI. It is reached through `carl-taichi view` and `render_mode`, and has no public names."""
