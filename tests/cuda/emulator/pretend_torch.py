"""Makes a CPU build of torch behave, to Python, as if it had a GPU, so that carl_taichi takes its CUDA branches.

A tensor made for "cuda" stays in host memory with a mark on its storage, and reports `cuda:0`. Mixing it with a host
tensor or generator, or calling `.numpy()` on it, raises as it would on a GPU. Its storage becomes the emulated device's
memory when its address is first asked for, and no other memory does.

A custom backward runs on another thread, as CUDA's autograd does. There is one stream, and no NCCL. A copy to the host
that does not block arrives only at the next wait. It knows next to nothing of CUDA's own kernels for torch's
operations, and a tensor that comes back through DLPack or a file is the host's.
"""

import ctypes
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import torch
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU = torch.device("cuda", 0)
PROPERTIES = {"device": GPU, "is_cuda": True, "is_cpu": False}
FROM_DATA = {"tensor", "as_tensor", "asarray", "new_tensor"}
MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "expand_as", "view_as", "reshape_as"}
WAITS = {"item", "tolist", "numpy", "__bool__", "__int__", "__float__", "__index__", "equal", "allclose", "nonzero"}
ONLY_FLOATS = {"matmul", "__matmul__", "mm", "bmm", "mv", "dot", "linear"}  # CUDA has no kernels for integers

unfinished_copies = []


def wait(device=None):
    with torch._C.DisableTorchFunction():
        while unfinished_copies:
            torch.Tensor.copy_(*unfinished_copies.pop(0))


def tensors_in(value):
    return [each for each in tree_leaves(value) if isinstance(each, torch.Tensor)]


def storage_of(tensor):
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage() if tensor.layout == torch.strided and not tensor.is_nested else tensor


def on_gpu(tensor):
    return hasattr(storage_of(tensor), "pretends")


def marked(value):
    for tensor in tensors_in(value):
        storage_of(tensor).pretends = True
    return value


class Devices(TorchFunctionMode):
    """Sees each call from Python, and decides where its result lives."""

    for_gpu = False  # whether the call that is under way is on the GPU

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        if name == "__get__" and (asked := getattr(func.__self__, "__name__", "")) in PROPERTIES and on_gpu(args[0]):
            return PROPERTIES[asked]
        if name in ("_parse_to", "device"):
            return func(*args, **kwargs)
        if name in ("cpu", "cuda"):
            func, args, name = torch.Tensor.to, (args[0], name), "to"
        if name == "to" and args[1:] and isinstance(args[1], torch.Tensor):
            args = args[0], GPU if on_gpu(args[1]) else "cpu", args[1].dtype, *args[2:]
        if name == "to" and args[1:] and isinstance(args[1], str | torch.device):
            kwargs |= dict(zip(("device", "dtype", "non_blocking", "copy"), args[1:], strict=False))
            args = args[:1]

        inputs = tensors_in((args, kwargs))
        from_gpu = to_gpu = any(map(on_gpu, inputs))
        if kwargs.get("device") is not None:
            if to_gpu := torch.device(kwargs["device"]).type == "cuda":
                kwargs["device"] = "cpu"
        if name in ("copy_", "__setitem__", "__getitem__"):
            to_gpu = on_gpu(args[0])
        self._check(name, args, kwargs, inputs, from_gpu, to_gpu)
        if name == "copy_" and from_gpu and not to_gpu and kwargs.get("non_blocking"):
            unfinished_copies.append((args[0], args[1].clone()))
            return args[0]
        if from_gpu and (name in WAITS or not to_gpu):
            wait()
        before, Devices.for_gpu = Devices.for_gpu, to_gpu
        try:
            result = func(*args, **kwargs)
        finally:
            Devices.for_gpu = before
        if name == "numpy" and from_gpu:
            return result.copy()
        return marked(result) if to_gpu else result

    @staticmethod
    def _check(name, args, kwargs, inputs, from_gpu, to_gpu):
        generator = kwargs.get("generator")
        if generator is not None and (generator.device == GPU) != to_gpu:
            raise RuntimeError(f"{name}: the generator is on another device")
        if name in ("numpy", "__array__") and from_gpu and not kwargs.get("force"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name in ONLY_FLOATS and from_gpu and not inputs[0].is_floating_point():
            raise RuntimeError(f"{name} is not implemented for {inputs[0].dtype}")
        if name == "to":
            if to_gpu != from_gpu:
                kwargs["copy"] = True
        elif name in ("__getitem__", "__setitem__"):
            if not to_gpu and any(map(on_gpu, tensors_in(args[1]))):
                raise RuntimeError("indices should be either on cpu or on the same device as the indexed tensor")
            indices = args[1] if isinstance(args[1], tuple) else (args[1],)
            is_scatter = any(isinstance(each, list) or getattr(each, "ndim", 0) for each in indices)
            if is_scatter and any(on_gpu(each) != to_gpu and each.ndim for each in tensors_in(args[2:])):
                raise RuntimeError("index_put: expected all tensors to be on the same device, found cuda:0 and cpu")
        elif from_gpu and name not in MAY_MIX | FROM_DATA:
            scalars_pass = name not in ("stack", "cat")
            if any(not on_gpu(each) and (each.ndim or not scalars_pass) for each in inputs):
                raise RuntimeError(f"{name}: expected all tensors to be on the same device, found cuda:0 and cpu")


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator._device = GPU if torch.device(device).type == "cuda" else torch.device("cpu")
        return generator

    device = property(lambda self: self._device)


def lend_on_demand():
    driver, address_of = ctypes.CDLL("libcuda.so.1"), torch.Tensor.data_ptr

    def data_ptr(tensor):
        storage = storage_of(tensor)
        if not on_gpu(tensor) and sys._getframe(1).f_globals["__name__"].startswith("carl_taichi.runtime"):
            if sys.modules["carl_taichi.runtime.runtime"].running_device() == "cuda":  # a test may compare with the CPU
                raise RuntimeError("a host tensor was given to a kernel, and Taichi would copy it both ways")
        if on_gpu(tensor) and storage.nbytes() and not hasattr(storage, "lent"):
            start = ctypes.c_size_t(storage.data_ptr())
            driver.emulate_lend(start, ctypes.c_size_t(storage.nbytes()))
            storage.lent = weakref.finalize(storage, driver.emulate_take_back, start)
        return address_of(tensor)

    torch.Tensor.data_ptr = data_ptr


def pretend():
    lend_on_demand()
    torch.version.cuda, torch.Generator = "13.0", Generator
    torch.cuda.is_available = lambda: True
    torch.cuda.current_stream = torch.cuda.default_stream = lambda device=None: "the only stream"
    torch.cuda.get_device_name = lambda device=None: "pretend GPU"
    torch.cuda.is_bf16_supported = lambda *_, **__: True  # though autocast leaves these tensors in float32
    torch.cuda.synchronize = wait

    group, backward = torch._C._group_tensors_by_device_and_dtype, BackwardCFunction.apply
    autograd_thread = ThreadPoolExecutor(1)

    def regroup(lists, *others):
        groups = group(lists, *others)
        return {(GPU if on_gpu(lists[0][0]) else device, dtype): each for (device, dtype), each in groups.items()}

    def backward_on_gpu(context, *gradients):
        with torch.no_grad():
            return backward(context, *marked(gradients))

    def run_with_modes(thread, run=threading.Thread.run):
        with Devices():  # a mode holds only on the thread that entered it
            run(thread)

    def apply(*arguments):
        return autograd_thread.submit(backward_on_gpu, *arguments).result() if Devices.for_gpu else backward(*arguments)

    torch._C._group_tensors_by_device_and_dtype = regroup
    BackwardCFunction.apply = apply
    threading.Thread.run = run_with_modes
    Devices().__enter__()
