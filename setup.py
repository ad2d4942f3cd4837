"""Builds the Cython modules, and the C kernels once for each instruction set."""

import os
import platform
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# The compiler may not fuse a multiply with an add: every kernel set must round similarities alike.
FLAGS = ["-O3", "-g0", "-fno-wrapv", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
AVX2 = ["-mavx2", "-mbmi", "-mbmi2", "-mpopcnt"]
AVX512_PARTS = "f", "bw", "dq", "vl", "vbmi2", "vpopcntdq", "vnni"
AVX512 = [*AVX2, *(f"-mavx512{part}" for part in AVX512_PARTS)]

# Unlike CFLAGS, these come last, so they override the flags above. The scripts in checks/ use them.
LAST_FOR_MODULES = os.environ.get("PTREE_MODULE_FLAGS", "").split()
LAST_FOR_KERNELS = os.environ.get("PTREE_KERNEL_FLAGS", "").split()

# The bytes in a vector, and the compiler's flags. ptree/native/simd/sets.h lists the same sets.
KERNEL_SETS = {"portable": (16, [])}
# A cross build names its target as setuptools expects, such as linux-aarch64.
MACHINE = os.environ.get("_PYTHON_HOST_PLATFORM", platform.machine()).split("-")[-1]
if MACHINE in ("x86_64", "amd64"):
    KERNEL_SETS |= {"avx2": (32, AVX2), "avx512": (64, AVX512)}
elif MACHINE in ("aarch64", "arm64"):
    KERNEL_SETS |= {"neon": (16, [])}

KERNELS = {
    "ptree.native._dispatch": "ptree/native/kernels/kernels.c",
    "ptree_cf.native._dispatch": "ptree_cf/native/kernels/kernels.c",
}


class BuildWithKernels(build_ext):
    def build_extension(self, extension: Extension) -> None:
        if source := KERNELS.get(extension.name):
            extension.extra_objects = [self.compile_kernels(source, name) for name in KERNEL_SETS]
        super().build_extension(extension)

    def compile_kernels(self, source: str, name: str) -> str:
        vector_bytes, flags = KERNEL_SETS[name]
        (built,) = self.compiler.compile(
            [source],
            output_dir=os.path.join(self.build_temp, name),
            macros=[("KERNEL_SET", name), ("VECTOR_BYTES", str(vector_bytes))],
            include_dirs=["."],
            extra_postargs=[*FLAGS, *flags, *LAST_FOR_KERNELS],
        )
        return built


def find(pattern: str) -> list[str]:
    return sorted(str(path) for top in ("ptree", "ptree_cf") for path in Path(top).rglob(pattern))


def extension(source: str) -> Extension:
    name = ".".join(Path(source).with_suffix("").parts)
    headers = find("*.[ch]" if name in KERNELS else "kernels.h")
    flags = [*FLAGS, *LAST_FOR_MODULES]
    return Extension(name, [source], include_dirs=["."], depends=headers, extra_compile_args=flags)


setup(
    ext_modules=cythonize(
        [extension(source) for source in [*find("*.pyx"), "ptree/_cython.c"]],
        # Cython generates this module, for the run-time support that the others would each repeat.
        shared_utility_qualified_name="ptree._cython",
        build_dir="build/cython",
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "initializedcheck": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
    cmdclass={"build_ext": BuildWithKernels},
    options={"build_ext": {"parallel": os.cpu_count()}},
)
