#!/usr/bin/env bash
# Installs the last commit outside the checkout, from a wheel and from a git URL, with no extras.
# Each copy must run the first example of every guide.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp -r "$root/examples" .
git clone --quiet "$root" clone
"${PYTHON:-python3}" -m venv venv
venv/bin/pip wheel --quiet --no-deps --wheel-dir wheels ./clone

for source in wheels/*.whl "git+file://$root"; do
    venv/bin/pip install --quiet "$source"
    for guide in "$root"/docs/guides/*.md; do
        example=$(grep -m 1 '^\$ howfar ' "$guide")
        eval "venv/bin/${example#\$ }" > result.csv
        test "$(wc -l < result.csv)" -gt 1
    done
    venv/bin/pip uninstall --quiet --yes howfar
    echo "ok: $source"
done
