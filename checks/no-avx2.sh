#!/usr/bin/env bash
# Runs the demo and the kernel tests with the ordinary build, on an emulated CPU from before AVX.
# Arguments go to pytest.
. checks/common.sh
needs qemu-x86_64 qemu-user
files=$(files_marked kernels)

# Polars' usual binary needs AVX2. It prefers the one of `polars[rtcompat]`, so that one is kept
# out of .venv, where it would slow the benchmarks.
version=$("$python" -c 'import polars; print(polars.__version__)')
export PYTHONPATH=$PWD/build/no-avx2/polars-$version
[ -d "$PYTHONPATH" ] ||
  "$python" -m pip install -qq --no-deps --target "$PYTHONPATH" "polars-runtime-compat==$version"

emulated=(qemu-x86_64 -cpu Nehalem "$python")
expect_isa portable "${emulated[@]}"
"${emulated[@]}" -m ptree_cf demo
"${emulated[@]}" -m pytest -q -p no:cacheprovider $files -m kernels "$@"
