"""Rewards, ends, observations and starts: the parts of an episode that users choose, or write."""
