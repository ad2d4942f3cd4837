#!/usr/bin/env bash
# Unpacks Debian's arm64 Python, and aarch64 wheels for it, into build/arm64.
# It needs no root, and leaves the system's packages and apt's lists alone.
. checks/common.sh
arm=$PWD/build/arm64

if [ ! -d "$arm/root" ]; then
  mkdir -p "$arm"/{lists,cache/archives}/partial
  touch "$arm/status"
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o "Dir::State::lists=$arm/lists" -o "Dir::State::status=$arm/status" -o "Dir::Cache=$arm/cache")
  "${apt[@]}" update
  "${apt[@]}" install --download-only --no-install-recommends python3 libpython3-dev libstdc++6
  for package in "$arm"/cache/archives/*.deb; do dpkg -x "$package" "$arm/unpacked"; done
  mv "$arm/unpacked" "$arm/root"
fi

version=$(readlink "$arm/root/usr/bin/python3")
version=${version#python}
cat >"$arm/environment" <<END
export CC="aarch64-linux-gnu-gcc -I$arm/root/usr/include/python$version -idirafter $arm/root/usr/include"
export LDSHARED="aarch64-linux-gnu-gcc -shared"
export SETUPTOOLS_EXT_SUFFIX=.cpython-${version/./}-aarch64-linux-gnu.so
END

rm -rf "$arm/site"
install=("$python" -m pip install -qq --no-compile --target "$arm/site")
"${install[@]}" --only-binary :all: --python-version "$version" \
  --platform={manylinux_2_{28,27,26,24,17},manylinux2014}_aarch64 \
  -r <(requirements) hypothesis pandas pyarrow pytest scikit-learn
# PyFIM has no wheels. Without the cache, this build cannot be mistaken for one for this machine.
. "$arm/environment"
CFLAGS=-O0 "${install[@]}" --no-cache-dir --no-binary pyfim pyfim
