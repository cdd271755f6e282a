"""A PyTorch tenant on the first NVIDIA GPU, whose load a test changes. Run as a script, it is that tenant."""

import contextlib
import ctypes
import os
import select
import subprocess
import sys
import time

COPY_BYTES = 1 << 30
_LONGEST_LOAD_SECONDS = 60
# It polls a flag that nobody sets, as a collective does, and gives up after 10 ms.
_SPIN = b""".version 7.0
.target sm_52
.address_size 64
.visible .entry spin(.param .u64 flag_at) {
    .reg .u64 now, end, flag; .reg .u32 set; .reg .pred early;
    ld.param.u64 flag, [flag_at]; mov.u64 end, %globaltimer; add.u64 end, end, 10000000;
again:
    ld.volatile.global.u32 set, [flag]; mov.u64 now, %globaltimer;
    setp.lt.u64 early, now, end; setp.eq.and.u32 early, set, 0, early; @early bra again;
    ret;
}"""


class Tenant:
    def __init__(self, process):
        self._process, self.pid = process, process.pid

    def do(self, load):
        """Return once `idle` or a loop has begun, or one `upload` of COPY_BYTES has ended."""
        print(load, file=self._process.stdin, flush=True)
        assert self._process.stdout.readline() == f"{load}\n"


@contextlib.contextmanager
def tenant():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, __file__], **pipes) as process:
        yield Tenant(process)


def _spin_on(flag):
    cuda, module, kernel = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    assert cuda.cuModuleLoadData(ctypes.byref(module), _SPIN) == 0
    assert cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"spin") == 0

    def launch():
        arguments = ctypes.pointer(ctypes.pointer(ctypes.c_uint64(flag.data_ptr())))
        assert cuda.cuLaunchKernel(kernel, 24, 1, 1, 512, 1, 1, 0, None, arguments, None) == 0

    return launch


def _training(torch):
    """Give one step of a small network: forward, backward and update."""
    layers = [one for _ in range(4) for one in (torch.nn.Linear(4096, 4096), torch.nn.GELU())]
    model = torch.nn.Sequential(*layers).to("cuda", torch.bfloat16)
    batch = torch.randn(4096, 4096, dtype=torch.bfloat16, device="cuda")

    def step():
        model.zero_grad()
        model(batch).square().mean().backward()
        for weights in model.parameters():
            weights.data -= 0.01 * weights.grad

    return step


def _serve():
    import torch

    matrices = torch.randn(3, 8192, 8192, dtype=torch.bfloat16, device="cuda")
    buffers = torch.zeros(2, COPY_BYTES // 4, device="cuda")
    on_host = torch.zeros(COPY_BYTES // 4).pin_memory()
    doubles = torch.rand(3, 1024, 1024, dtype=torch.float64, device="cuda")
    row, small = matrices[0, :1].clone(), torch.zeros(256, 256, device="cuda")
    loops = {
        "spin": _spin_on(torch.zeros(1, dtype=torch.int32, device="cuda")),
        "training": _training(torch),
        "decoding": lambda: [row @ matrices[1] for _ in range(5)],
        "uploads": lambda: buffers[0, : 1 << 26].copy_(on_host[: 1 << 26], non_blocking=True),
        "fp64": lambda: [torch.mm(doubles[0], doubles[1], out=doubles[2]) for _ in range(10)],
        "fp64 functions": lambda: [torch.lgamma(doubles[0], out=doubles[2]) for _ in range(10)],
        "tiny kernels": lambda: [small.add_(1) for _ in range(50)],
        "checkpoint": lambda: torch.save(small, os.devnull),
        "matrix": lambda: torch.mm(matrices[0], matrices[1], out=matrices[2]),
        "copy": lambda: buffers[0].copy_(buffers[1]),
    }
    for line in sys.stdin:
        load, end = line.strip(), time.monotonic() + _LONGEST_LOAD_SECONDS
        if load == "upload":
            buffers[0].copy_(on_host)
        if load in loops:
            loops[load]()  # the first call loads its kernel
        torch.cuda.synchronize()
        print(load, flush=True)
        while load in loops and time.monotonic() < end and not select.select([sys.stdin], [], [], 0)[0]:
            for _ in range(40):
                loops[load]()
            torch.cuda.synchronize()


if __name__ == "__main__":
    _serve()
