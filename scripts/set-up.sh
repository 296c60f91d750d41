#!/bin/sh
# Make .venv hold the workbench, at the versions in constraints.txt.
# Usage: sh scripts/set-up.sh [EXTRA]     Set PYTHON to choose the interpreter of a new .venv.
set -eu
cd "$(dirname "$0")/.."

extra=${1:-}
python=.venv/bin/python
stamp=.venv/.installed-${extra:-base}
inputs=$(cat pyproject.toml constraints.txt | cksum)
here=$(pwd -P)

say() { printf '%s\n' "$*" >&2; }

is_new_enough() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 12))' </dev/null >/dev/null 2>&1
}

can_make_venv() {
    is_new_enough "$1" && "$1" -c 'import ensurepip, venv' </dev/null >/dev/null 2>&1
}

# Oldest first, because the pinned packages have wheels for those versions.
candidates() {
    pyenv_root=$(pyenv root 2>/dev/null) || pyenv_root=${PYENV_ROOT:-${HOME:-}/.pyenv}
    for version in 3.12 3.13 3.14; do
        printf '%s\n' "python$version" "$pyenv_root/versions/$version".*/bin/python3
        uv python find --system "$version" 2>/dev/null || true
    done
    printf '%s\n' python3 python "$pyenv_root"/versions/*/bin/python3
}

find_python() {
    if [ -n "${PYTHON:-}" ]; then printf '%s\n' "$PYTHON"; else candidates; fi |
        while IFS= read -r candidate; do
            if can_make_venv "$candidate"; then
                printf '%s\n' "$candidate"
                break
            fi
        done
}

# A virtual environment holds absolute paths, so one that was moved or copied is of no use.
venv_is_sound() {
    [ ! -e .venv/.unfinished ] && [ -f .venv/pyvenv.cfg ] && is_new_enough "$python" &&
        { [ ! -f .venv/.checkout ] || [ "$(cat .venv/.checkout)" = "$here" ]; }
}

create_venv() {
    base=$(find_python)
    if [ -z "$base" ]; then
        say "The workbench needs Python 3.12 or later, with its venv module."
        say "${PYTHON:+PYTHON=$PYTHON is not one. }Install one in any of these ways, then try again:"
        say "  uv python install 3.12"
        say "  pyenv install 3.12"
        say "  brew install python@3.12            (macOS)"
        say "  sudo apt install python3-venv       (Ubuntu 24.04, Debian 13 or later)"
        say "  https://www.python.org/downloads/"
        say "If you have one already, name it: make demo PYTHON=/path/to/python3.12"
        exit 1
    fi
    say "Creating .venv with $("$base" --version)."
    rm -rf .venv
    mkdir .venv
    : >.venv/.unfinished
    "$base" -m venv .venv
}

install_with_uv() {
    # uv does not read pip's settings, and would pass over an index that the user chose there.
    if "$python" -m pip config list 2>/dev/null | grep -q '\.index-url='; then return 1; fi
    [ -x .venv/bin/uv ] || "$python" -m pip install --quiet -c constraints.txt uv || return 1
    .venv/bin/uv pip install --quiet --python "$python" --compile-bytecode "$@"
}

install_with_pip() {
    say "Using pip, which takes a few minutes."
    "$python" -m pip install --quiet --compile "$@"
}

venv_is_sound || create_venv
if [ -x .venv/bin/workbench ] && [ "$(cat "$stamp" 2>/dev/null)" = "$inputs" ]; then exit 0; fi

say "Installing the workbench${extra:+ and its $extra tools} into .venv."
export PIP_DISABLE_PIP_VERSION_CHECK=1
"$python" -m pip --version >/dev/null 2>&1 || "$python" -m ensurepip >/dev/null
set -- -c constraints.txt -e ".${extra:+[$extra]}"
if ! install_with_uv "$@" && ! install_with_pip "$@"; then
    say "The installation failed, for the reason above. Fix that and run the same command again."
    exit 1
fi
# Where Python is told to write no bytecode, every start would compile the workbench's own source.
"$python" -m compileall -q workbench
printf '%s\n' "$here" >.venv/.checkout
printf '%s\n' "$inputs" | tee .venv/.installed-base >"$stamp"
rm -f .venv/.unfinished
