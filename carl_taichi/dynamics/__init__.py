"""Forces and motion."""
