"""What an episode is, for both engines: how it ends and resets, and what a step reports."""
