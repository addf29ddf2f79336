"""Other libraries' interfaces over ours. Each module imports the library that it is named for."""
