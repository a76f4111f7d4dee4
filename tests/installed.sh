#!/usr/bin/env bash
# Installs the last commit outside the checkout, from a wheel and from a git URL, with no extras.
# Each copy must run the first example of every guide. Then the lowest versions that the project
# allows must run them too, and read maps.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp -r "$root/examples" .
git clone --quiet "$root" clone
"${PYTHON:-python3}" -m venv venv
venv/bin/pip wheel --quiet --no-deps --wheel-dir wheels ./clone

run_guides() {
    for guide in "$root"/docs/guides/*.md; do
        example=$(grep -m 1 '^\$ howfar ' "$guide") || continue  # it starts in Python
        eval "$1/bin/${example#\$ }" > result.csv
        test "$(wc -l < result.csv)" -gt 1
    done
}

for source in wheels/*.whl "git+file://$root"; do
    venv/bin/pip install --quiet "$source"
    run_guides venv
    venv/bin/pip uninstall --quiet --yes howfar
    echo "ok: $source"
done

venv/bin/pip install --quiet uv
"${PYTHON:-python3}" -m venv lowest
venv/bin/uv pip install --quiet --python lowest/bin/python --resolution lowest-direct "./clone[geo]"
run_guides lowest
cat > doc.kml <<'KML'
<kml xmlns="http://www.opengis.net/kml/2.2"><Document><Placemark><name>road</name>
<ExtendedData><Data name="lanes"><value>2</value></Data></ExtendedData>
<LineString><coordinates>7,46 8,46</coordinates></LineString></Placemark></Document></kml>
KML
lowest/bin/python -m zipfile -c roads.kmz doc.kml
lowest/bin/howfar nearest roads.kmz --at 46.001,7 --where lanes=2 | grep -q ',0.111'
lowest/bin/howfar index examples/essays -o essays.npz
lowest/bin/howfar index essays.npz --remove essay1.txt
echo "ok: the lowest versions"
