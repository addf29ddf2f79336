import argparse
import os

from tests.cuda import emulator

SWITCHES = {
    "reverse": "run the warps, and the lanes' stores, from last to first",
    "rough": "give .approx instructions as much error as PTX allows, and not the least",
    "races": "fail a launch in which a thread changes an address that another uses (slow)",
}

parser = argparse.ArgumentParser(description=emulator.__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
for name, text in SWITCHES.items():
    parser.add_argument(f"--{name}", action="store_true", help=text)
parser.add_argument("command", nargs=argparse.REMAINDER, help="what to run on the emulated GPU")
options = parser.parse_args()
if not options.command:
    parser.error("give a command to run")
variables = emulator.environment(**{name: int(getattr(options, name)) for name in SWITCHES})
os.execvpe(options.command[0], options.command, variables)
