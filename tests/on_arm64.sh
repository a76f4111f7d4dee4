#!/usr/bin/env bash
# Runs tests/smoke.py on Debian's arm64 Python, under qemu. It needs Debian, uv and qemu-user-static.
set -euo pipefail
cd "$(dirname "$0")/.."
root="$PWD/.venv/arm64"

if [ ! -e "$root/ready" ]; then
    # apt gets a state of its own, so the packages are only unpacked here, and never installed.
    mkdir -p "$root"/apt/{lists,archives}/partial
    touch "$root/apt/status"
    apt=(apt-get -q -y -o APT::Architecture=arm64 -o APT::Architectures=arm64
        -o "Dir::State=$root/apt" -o "Dir::State::status=$root/apt/status" -o "Dir::Cache=$root/apt")
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends python3 libstdc++6 libgomp1
    for package in "$root"/apt/archives/*.deb; do dpkg-deb -x "$package" "$root"; done
    version=$(basename "$(readlink "$root/usr/bin/python3")")
    "${UV:-uv}" pip install --quiet --target "$root/wheels" --python-version "${version#python}" \
        --python-platform aarch64-manylinux_2_28 --only-binary :all: -r pyproject.toml
    touch "$root/ready"
fi

PYTHONHOME="$root/usr" PYTHONPATH="src:$root/wheels" NUMBA_CACHE_DIR="$root/cache" \
    LD_LIBRARY_PATH="$root/usr/lib/aarch64-linux-gnu:$root/lib/aarch64-linux-gnu" \
    qemu-aarch64-static -cpu neoverse-n1 -L "$root" "$root/usr/bin/python3" tests/smoke.py
