"""`carl-taichi export`: a policy as a bot folder for RLBot v5. docs/export.md describes it."""
