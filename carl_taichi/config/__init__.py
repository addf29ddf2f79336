"""The numbers of the game, with their units."""
