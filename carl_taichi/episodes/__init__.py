"""What an episode is, for both engines: how it ends and restarts, and what a step reports."""
