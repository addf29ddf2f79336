"""An emulated NVIDIA GPU, on which Taichi takes its real CUDA back end. It needs Linux and g++ 12 or later.

    python -m tests.cuda.emulator --rough pytest -m cuda

driver.cpp is a libcuda.so that interprets the PTX: a warp at a time, its 32 lanes in step, with a GPU's arithmetic. New
memory is poisoned. An illegal or misaligned address, or an unknown instruction, fails the launch and names the PTX's
line. A CPU build of torch gets its "cuda" from pretend_torch.py.

It cannot show what ptxas and the hardware do, real speed, streams, or a missing wait: a launch ends before it returns.
It has no shared memory, barriers or `print`.
"""

import hashlib
import os
import subprocess
from importlib.machinery import PathFinder
from pathlib import Path

HERE = Path(__file__).resolve().parent
FLAGS = "-std=c++20 -O2 -march=native -fvect-cost-model=dynamic -fwrapv -ffp-contract=off -fno-math-errno"
FLAGS += " -fno-trapping-math -fno-strict-aliasing -fvisibility-inlines-hidden -shared -fPIC -Wl,-soname,libcuda.so.1"
SITE = "import sys\nfrom tests.cuda.emulator import AfterTorch\nsys.meta_path.insert(0, AfterTorch())\n"


def build():
    """The library's folder. It is built once for each version of the sources and each processor."""
    from filelock import FileLock
    from platformdirs import user_cache_path

    target = subprocess.run(["g++", "-march=native", "-Q", "--help=target"], capture_output=True, check=True).stdout
    sources = [path.read_bytes() for path in sorted(HERE.glob("*.?pp"))]
    digest = hashlib.sha256(repr((sources, FLAGS, SITE, target)).encode()).hexdigest()
    folder = Path(os.environ.get("CARL_TAICHI_CACHE") or user_cache_path("carl_taichi"), f"emulator-{digest[:12]}")
    (folder := folder.expanduser().absolute()).mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "build.lock"):
        if not (folder / "libcuda.so").exists():
            subprocess.run(["g++", *FLAGS.split(), HERE / "driver.cpp", "-o", folder / "libcuda.so.1"], check=True)
            (folder / "sitecustomize.py").write_text(SITE)
            (folder / "libcuda.so").symlink_to("libcuda.so.1")
    return folder


def environment(**settings):
    """The variables of a process that finds the emulator, as do all that it starts. driver.cpp lists the settings."""
    folder = build()
    variables = dict(os.environ) | {f"EMULATE_{name.upper()}": str(value) for name, value in settings.items()}
    for name, folders in {"LD_LIBRARY_PATH": [folder], "PYTHONPATH": [folder, HERE.parents[2]]}.items():
        variables[name] = os.pathsep.join(map(str, filter(None, [*folders, os.environ.get(name)])))
    return variables | {"EMULATE": "1"}


def is_running():
    return any(name.startswith("EMULATE") for name in os.environ)


class AfterTorch:
    """An import hook that gives torch its "cuda" once it is loaded."""

    def find_spec(self, name, path=None, target=None):
        spec = PathFinder.find_spec(name) if name == "torch" else None
        if spec is not None:
            load = spec.loader.exec_module

            def load_and_pretend(module):
                load(module)
                from tests.cuda.emulator.pretend_torch import pretend

                pretend()

            spec.loader.exec_module = load_and_pretend
        return spec
