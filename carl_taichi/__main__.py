import sys

from carl_taichi.cli import main

sys.exit(main())
