"""The floor of a probe's process: `bare.py CUBIN [lean]` opens a context and launches an empty kernel.

`lean` gives the context the probe's own settings.
"""

import ctypes
import os
import sys

lean = "lean" in sys.argv[2:]
if lean:
    os.environ["CUDA_DEVICE_MAX_CONNECTIONS"] = "1"
cuda = ctypes.CDLL("libcuda.so.1")


def call(name, *arguments):
    if status := cuda[name](*arguments):
        sys.exit(f"{name} gave {status}")


context, module, kernel = (ctypes.c_void_p() for _ in range(3))
call("cuInit", 0)
call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
call("cuCtxSetCurrent", context)
for limit, size_bytes in enumerate((16, 0, 0) if lean else ()):  # stack, printf and heap
    call("cuCtxSetLimit", limit, ctypes.c_size_t(size_bytes))
call("cuModuleLoad", ctypes.byref(module), sys.argv[1].encode())
call("cuModuleGetFunction", ctypes.byref(kernel), module, b"empty")
call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None)
call("cuCtxSynchronize")
os._exit(0)
