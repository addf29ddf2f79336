"""The code of a bot folder. Only `constants.py` may import the rest of the package: export writes its values out."""
