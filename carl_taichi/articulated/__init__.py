"""Trees of hinge and slide joints from MJCF files, stepped as MuJoCo steps them. `ArticulatedVectorEnv` is the way in."""
