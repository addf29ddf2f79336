"""As much of NVIDIA's driver as Taichi needs to start and to compile. It keeps the PTX, and runs nothing.

The library is one line of C for each function, which passes the call on to a `Driver` here.
"""

import ctypes
import os
import re
import subprocess
from importlib.util import find_spec
from pathlib import Path

WORD = ctypes.c_size_t
ERRORS = {
    2: b"CUDA_ERROR_OUT_OF_MEMORY",
    222: b"CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
    700: b"CUDA_ERROR_ILLEGAL_ADDRESS",
}
DEVICE_MEMORY = 2  # a kind of pointer

libc = ctypes.CDLL(None)
libc.calloc.restype, libc.calloc.argtypes, libc.free.argtypes = WORD, [WORD, WORD], [WORD]


def build(folder):
    """The functions' names are read from Taichi's binary, which looks each of them up."""
    (binary,) = Path(find_spec("taichi").origin).with_name("_lib").glob("core/taichi_python*.so")
    names = sorted({name.decode() for name in re.findall(rb"\0(cu[A-Z]\w+)(?=\0)", binary.read_bytes())})
    lines = [f'int {name}(long a, long b, long c) {{ return answer("{name}", a, b, c); }}' for name in names]
    source = "\n".join(["int (*answer)(const char *, long, long, long);", *lines])
    command = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", folder / "libcuda.so.1", "-x", "c", "-"]
    subprocess.run(command, input=source, text=True, check=True)
    (folder / "libcuda.so").symlink_to("libcuda.so.1")


def put(address, value, kind=ctypes.c_int):
    kind.from_address(address).value = value


class Driver:
    """`failing` maps a function's name to the error that it returns. Any function not named here just succeeds."""

    def __init__(self, version=13000, capability=(9, 0), failing=None):
        self.modules, self.failing, self._version = [], failing or {}, version
        # Threads in a block, processors, unified addressing, the capability, blocks on a processor, memory pools.
        self._attributes = {2: 1024, 16: 132, 41: 1, 75: capability[0], 76: capability[1], 106: 32, 115: 1}
        self._process = os.getpid()
        self._answer = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, WORD, WORD, WORD)(self._dispatch)
        WORD.in_dll(ctypes.CDLL("libcuda.so.1"), "answer").value = ctypes.cast(self._answer, ctypes.c_void_p).value
        os.environ["TI_NUM_COMPILE_THREADS"] = "0"  # another thread would wait for the GIL, which the compile holds

    def _dispatch(self, name, a, b, c):
        if os.getpid() != self._process:  # a real driver would hang or crash
            os.write(2, b"a forked process called " + name + b"\n")
        if name.decode() in self.failing:
            return self.failing[name.decode()]
        match name.decode().removeprefix("cu").removesuffix("_v2").removesuffix("Async"):
            case "DriverGetVersion":
                put(a, self._version)
            case "DeviceGetCount":
                put(a, 1)
            case "DeviceGet":
                put(a, 0)
            case "DeviceGetName":
                ctypes.memmove(a, b"a stand-in\0", 11)
            case "DeviceGetAttribute":
                put(a, self._attributes.get(b & 0xFFFF, 0))
            case "PointerGetAttribute":
                put(a, DEVICE_MEMORY)
            case "GetErrorName" | "GetErrorString":
                put(b, ERRORS[a & 0xFFFF], ctypes.c_char_p)
            case "MemGetInfo":
                put(a, 1 << 36, WORD), put(b, 1 << 36, WORD)
            case "MemAlloc" | "MemAllocManaged":
                put(a, libc.calloc(b, 1), WORD)
            case "MemFree":
                libc.free(a)
            case "MemcpyHtoD" | "MemcpyDtoH" | "MemcpyDtoD":
                ctypes.memmove(a, b, c)
            case "ModuleLoadDataEx":
                self.modules.append(ctypes.string_at(b).decode())
                put(a, 1, WORD)
            case "ModuleGetFunction" | "DevicePrimaryCtxRetain" | "CtxGetCurrent" | "DeviceGetDefaultMemPool":
                put(a, 1, WORD)
        return 0
