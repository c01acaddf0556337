"""Builds the stand-in GPU's library, and gives the environment in which a Python process runs on it."""

import hashlib
import os
import re
import subprocess
import sysconfig
from pathlib import Path

from filelock import FileLock

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
BUILD = ROOT / ".standin_cache"  # the library, and what Inductor and Triton have compiled
PACKAGES = Path(sysconfig.get_path("purelib"))
# The compute capability, and the MiB that the card's context leaves. The A10 is among the smallest of 24 GB.
CARDS = {"h100": (90, 80400), "a100": (80, 80400), "a10": (86, 22200)}


def _output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def _called_functions():
    """The CUDA, cuBLAS and NVML functions that torch and Triton call."""
    libraries = [
        PACKAGES / f"torch/lib/lib{name}.so"
        for name in ("torch_cuda", "c10_cuda", "torch_python", "caffe2_nvrtc")
    ]
    text = _output("nm", "-D", "-u", *libraries) + (PACKAGES / "triton/backends/nvidia/driver.c").read_text()
    names = set(re.findall(r"\b(?:cuda[A-Z]|cu[A-Z]|cublas)\w+", text))
    names |= {"__cudaLaunchKernel", "__cudaGetKernel", "cuInit", "nvmlInit"}
    names |= set(map(bytes.decode, re.findall(rb"\0(nvml[A-Z]\w+)(?=\0)", libraries[1].read_bytes())))
    return {name for name in names if not name.startswith(("cuFile", "cudaGetError"))}


def library():
    """The folder of a libcuda.so.1 that has driver.cpp, and a function that succeeds for every other call."""
    source = HERE / "driver.cpp"
    [torch] = PACKAGES.glob("torch-*.dist-info")
    folder = BUILD / hashlib.sha256(source.read_bytes() + torch.name.encode()).hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "libcuda.so").exists():
            # torch's CUDA wheels lack the compiler's own headers, which Triton's wheel has.
            includes = [f"-I{PACKAGES / p}/include" for p in ("nvidia/cu13", "triton/backends/nvidia")]
            _output("g++", "-std=c++17", "-O1", "-fPIC", "-c", source, *includes, "-o", folder / "driver.o")
            defined = set(_output("nm", "--defined-only", folder / "driver.o").split())
            stubs = (f'extern "C" int {name}() {{ return 0; }}\n' for name in _called_functions() - defined)
            (folder / "stubs.cpp").write_text("".join(stubs))
            parts = [folder / "driver.o", folder / "stubs.cpp", "-ldl"]
            _output(
                "g++", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", *parts, "-o", folder / "libcuda.so.1"
            )
            for name in ("libnvidia-ml.so.1", "libcuda.so"):
                (folder / name).symlink_to("libcuda.so.1")
    return folder


def environment(card="h100", *, exact=False):
    """With `exact`, every value is computed, which only a tiny model can afford."""
    folder = library()
    inherited = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    return inherited | {
        "LD_PRELOAD": str(folder / "libcuda.so.1"),
        "LD_LIBRARY_PATH": str(folder),
        # sitecustomize.py in that folder puts every Python process, and so every child, on the stand-in.
        "PYTHONPATH": os.pathsep.join(map(str, [HERE / "startup", ROOT, ROOT / "src"])),
        "STANDIN_SM": str(CARDS[card][0]),
        "STANDIN_MIB": inherited.get("STANDIN_MIB", str(CARDS[card][1])),
        **({"STANDIN_EXACT": "1"} if exact else {}),
        "TRITON_LIBCUDA_PATH": str(folder),
        "TRITON_CACHE_DIR": str(BUILD / "triton"),
        "TORCHINDUCTOR_CACHE_DIR": str(BUILD / f"inductor-{card}"),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        "PYTORCH_KERNEL_CACHE_PATH": str(folder),
        "OMP_NUM_THREADS": "1",
        "PYTHONFAULTHANDLER": "1",
        "HF_HUB_OFFLINE": "1",
    }
