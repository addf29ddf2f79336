"""What exists only for programs written for CARL. `gymnasium.action`, `.state` and `.torch` have its module names."""
