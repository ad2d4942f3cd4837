#!/usr/bin/env bash
# Builds the wheel with Clang, tries it as a new user would, and runs the kernel tests on it.
# Arguments go to pytest.
. checks/common.sh
needs clang clang

CC=clang PTREE_MODULE_FLAGS=-O0 PTREE_KERNEL_FLAGS=-O1 bash checks/dist.sh build/wheel
files=$(files_marked kernels)
rm -rf build/wheel/lib
"$python" -m zipfile --extract build/wheel/*.whl build/wheel/lib
import_from "$PWD/build/wheel/lib"
"$python" -m pytest -q -p no:cacheprovider -m kernels $files "$@"
