#!/usr/bin/env bash
# Builds the sdist and, from it, the wheel, into the folder given. Then tries the wheel as a new
# user would.
. checks/common.sh
folder=$PWD/${1:?which folder?}

# An old list of sources could hide a file that MANIFEST.in has left out.
rm -f "$folder"/*.{whl,tar.gz} ./*.egg-info/SOURCES.txt
mkdir -p build
"$python" -m build --outdir "$folder" >build/dist.log 2>&1 ||
  { tail -n 40 build/dist.log >&2; exit 1; }
bash checks/install.sh "$folder"/*.whl
