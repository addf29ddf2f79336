import sys

from carl_taichi.cli import main

if __name__ == "__main__":  # a spawned process imports this module too
    sys.exit(main())
