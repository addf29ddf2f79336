"""Agents against each other, in one batch. `matches.py` is the loop, and docs/agents.md the manual."""
