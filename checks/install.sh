#!/usr/bin/env bash
# Installs a wheel, an sdist or a git+ address without extras, and runs it outside the checkout.
# Then builds the example reducer against what was installed.
#   PYTHON=python3.13 bash checks/install.sh "git+file://$PWD"
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"${PYTHON:-python3}" -m venv "$work/venv"
"$work/venv/bin/python" -m pip install -qq --no-compile "$1"
cp -r "$(dirname "$0")/../examples/reducer" "$work"
cd "$work"
unset PYTHONPATH

venv/bin/ptree-cf demo
venv/bin/ptree --help >/dev/null

# The main job, from a file to evaluated lists and a saved model.
venv/bin/python -c "import ptree_cf as cf; cf.datasets.shop_orders(300).write_csv('orders.csv')"
venv/bin/ptree-cf evaluate orders.csv
venv/bin/ptree-cf fit orders.csv -o shop.ptree
venv/bin/ptree-cf recommend shop.ptree 7 -n 3 --format csv >list.csv
[ "$(wc -l <list.csv)" = 4 ]

# A missing extra is one line that says how to install it.
printf 'II*\0' >scene.tif
if said=$(venv/bin/ptree info scene.tif 2>&1) ||
  [[ $said != *"pip install 'ptree-cf[raster]'"* || $said == *$'\n'* ]]; then
  echo "Without the raster extra, ptree said: $said" >&2
  exit 1
fi

# Cython comes last, so that the checks above show that the package runs without it.
venv/bin/python -m pip install -qq --no-compile 'Cython>=3.1' setuptools
(cd reducer && CFLAGS=-O0 ../venv/bin/python setup.py -q build_ext --inplace --force)
venv/bin/python reducer/check.py
echo "$1 works on $(venv/bin/python --version)"
