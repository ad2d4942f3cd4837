#!/usr/bin/env bash
# The AVX-512 kernels on a CPU that has only AVX2, through SIMDe. Arguments go to pytest.
. checks/common.sh
echo '#include <simde/simde-common.h>' | gcc -E - >/dev/null ||
  { echo "This needs SIMDe: apt-get install libsimde-dev" >&2; exit 1; }

# -mno-avx512f turns off every part of AVX-512.
CC=gcc PTREE_MODULE_FLAGS="-O0 -include checks/simde.h" \
  PTREE_KERNEL_FLAGS="-mno-avx512f -Wno-psabi -include checks/simde.h" build_variant avx512
expect_isa avx512 "$python"
"$python" -m pytest -q -p no:cacheprovider \
  -m "(kernels or native and not slow_under_sanitizers) and not fallback_kernels" "$@"
