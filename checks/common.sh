# What the checks share. They run from the root of the checkout, after `make build`.
set -euo pipefail
python=$PWD/.venv/bin/python

# needs COMMAND PACKAGE
needs() {
  command -v "$1" >/dev/null || { echo "This needs $1: apt-get install $2" >&2; exit 1; }
}

# Builds both packages into build/NAME/lib, with the compiler and flags in the environment, and
# makes Python import those. The generated C is shared with the ordinary build.
build_variant() {
  local folder=$PWD/build/$1
  # setuptools notices neither new flags nor deleted sources.
  local recipe="${CC:-} ${PTREE_MODULE_FLAGS:-} ${PTREE_KERNEL_FLAGS:-}
    $(cksum setup.py checks/*.h; find ptree ptree_cf -name '*.pyx' | sort)"
  [ "$recipe" = "$(cat "$folder/recipe" 2>/dev/null)" ] || rm -rf "$folder"
  mkdir -p "$folder/lib"
  echo "$recipe" >"$folder/recipe"
  find "$folder/lib" -name '*.py' -delete

  echo "Building $folder"
  "$python" setup.py build --build-base "$folder" --build-lib "$folder/lib" >"$folder/log" 2>&1 ||
    { tail -n 40 "$folder/log" >&2; exit 1; }
  import_from "$folder/lib"
}

# Makes Python import both packages from the folder given.
import_from() {
  # Without PYTHONSAFEPATH, the packages in the current folder would come first.
  export PYTHONPATH=$1 PYTHONSAFEPATH=1
  "$python" - "$1" <<'PY'
import importlib.util, sys
for name in "ptree", "ptree_cf":
    assert importlib.util.find_spec(name).origin.startswith(sys.argv[1]), name
PY
}

# files_marked EXPRESSION
# Prints the test files that hold a test with these markers. The search imports every test file,
# which is slow in an emulator and needs every extra, so it is done with the ordinary build.
files_marked() {
  "$python" -m pytest --collect-only -q -p no:cacheprovider -m "$1" | sed -n 's/::.*//p' | sort -u
}

# expect_isa NAME PYTHON...
expect_isa() {
  "${@:2}" -c "import ptree; assert ptree.isa() == '$1', ptree.isa(); print('Kernels: $1')"
}

# Prints the requirements of the package, without the extras.
requirements() {
  "$python" -c 'import tomllib
print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")'
}
