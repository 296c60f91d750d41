#!/bin/sh
# Build the wheel, install it in a new environment outside the checkout, and run the demo there.
# That environment holds only the declared dependencies, which come from the installer's cache.
set -eu
cd "$(dirname "$0")/.."
sh scripts/set-up.sh dev

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
python=$scratch/venv/bin/python

.venv/bin/python -m build --outdir "$scratch/dist" . >"$scratch/build.log" 2>&1 ||
    { cat "$scratch/build.log" && exit 1; }
.venv/bin/python -m venv "$scratch/venv"
set -- --quiet -c constraints.txt "$scratch"/dist/*.whl
.venv/bin/uv pip install --python "$python" "$@" || "$python" -m pip install "$@"

mkdir "$scratch/elsewhere"
cd "$scratch/elsewhere"
unset PYTHONPATH
"$scratch/venv/bin/workbench" demo
if [ -z "$(find . -name report.html)" ]; then
    echo "The installed demo wrote no report." >&2
    exit 1
fi
