"""The rules of a match, and the tick that puts everything in order."""
