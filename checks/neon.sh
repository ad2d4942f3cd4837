#!/usr/bin/env bash
# Cross-compiles for aarch64 and runs the kernel tests under QEMU. Arguments go to pytest.
. checks/common.sh
arm=$PWD/build/arm64
needs aarch64-linux-gnu-gcc gcc-aarch64-linux-gnu
needs qemu-aarch64 qemu-user
files=$(files_marked kernels)

if [ ! "$arm/ready" -nt pyproject.toml ]; then
  bash checks/arm64-root.sh
  touch "$arm/ready"
fi
. "$arm/environment"
_PYTHON_HOST_PLATFORM=linux-aarch64 build_variant neon

PYTHONPATH+=:$arm/site
emulated=(qemu-aarch64 -cpu cortex-a72 -L "$arm/root" "$arm/root/usr/bin/python3")
expect_isa neon "${emulated[@]}"
"${emulated[@]}" -m pytest -q -p no:cacheprovider $files -m "kernels and not fallback_kernels" "$@"
