"""Trees of rigid bodies from MJCF files, stepped as MuJoCo steps them.

It is reached through `ArticulatedVectorEnv`, and has no public names.
"""
