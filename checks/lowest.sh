#!/usr/bin/env bash
# The tests, with the lowest version that pyproject.toml allows of every dependency, extra and build
# requirement. Those versions have wheels for the oldest Python that the project supports, so PYTHON
# should be that one. Arguments go to pytest.
set -euo pipefail
folder=$PWD/build/lowest
python=$folder/venv/bin/python
"${PYTHON:-python3}" -m venv "$folder/venv"

"$python" - >"$folder/pins.txt" <<'PY'
import itertools, tomllib
with open("pyproject.toml", "rb") as file:
    settings = tomllib.load(file)
project, build = settings["project"], settings["build-system"]
extras = project["optional-dependencies"].values()
for requirement in itertools.chain(build["requires"], project["dependencies"], *extras):
    if not requirement.startswith(project["name"]):
        assert ">=" in requirement, f"{requirement} has no lower bound"
        print(requirement.replace(">=", "=="))
PY
"$python" -m pip install -qq 'pip>=25.1'
"$python" -m pip install -qq --no-compile --requirement "$folder/pins.txt" --group test

# The build is made from a copy, to keep this Cython's generated C apart from the ordinary build's.
echo "Building with" $(cat "$folder/pins.txt")
rm -rf "$folder/source"
mkdir "$folder/source"
tar -c --exclude '*.so' --exclude __pycache__ ptree ptree_cf setup.py pyproject.toml README.md \
  LICENSE | tar -x -C "$folder/source"
PTREE_MODULE_FLAGS=-O0 PTREE_KERNEL_FLAGS=-O1 "$python" -m pip install -q --no-build-isolation \
  --no-deps --force-reinstall "$folder/source"

# Without PYTHONSAFEPATH, the packages in the current folder would come first.
unset PYTHONPATH
# The lowest Matplotlib calls pyparsing by names that newer releases of pyparsing warn about.
PYTHONSAFEPATH=1 "$python" -m pytest -q -p no:cacheprovider --numprocesses auto --dist loadfile \
  -W ignore::pyparsing.warnings.PyparsingDeprecationWarning "$@"
