"""Episodes on top of the physics: actions, observations, ends and resets."""
