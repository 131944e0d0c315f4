#!/bin/sh
# Builds .venv for the Makefile, and installs the checkout into it with the extras that are named, such as "dev".
set -eu
trap 'exit 130' INT # pip ends with a status of its own on Ctrl-C, and the next step would begin.

PYTHON=${PYTHON:-python3}
TORCH_INDEX=${TORCH_INDEX-https://download.pytorch.org/whl/cpu}

say() { printf '%s\n' "$*" >&2; }
stop() { say "$*" && exit 1; }
recent() { "$@" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; }
install() { .venv/bin/python -m pip install --no-compile --constraint constraints.txt "$@"; }

make_venv() {
    if ! recent $PYTHON; then
        found=$($PYTHON --version 2>&1) || found="not found"
        stop "Schema Head needs Python 3.11 or newer, and $PYTHON is $found. Name another, as in: make serve PYTHON=python3.12"
    fi
    [ ! -e .venv ] || say "Replacing .venv, which lacks pip or a Python of 3.11 or newer."
    if ! $PYTHON -m venv --clear .venv; then
        rm -rf .venv
        stop "$PYTHON could not make .venv. On Debian and Ubuntu, it needs the package python3-venv."
    fi
}

# Fails if the CPU build cannot be had. The other packages come from pip's usual index.
install_cpu_torch() {
    [ -n "$TORCH_INDEX" ] || return 1
    say "No NVIDIA GPU was found. Looking for PyTorch's CPU build (0.2 GB) at $TORCH_INDEX."
    timeout --foreground 10 .venv/bin/python -m pip index versions --retries 0 --index-url "$TORCH_INDEX" torch \
        >/dev/null 2>&1 && install --no-deps --index-url "$TORCH_INDEX" torch
}

{ recent .venv/bin/python && .venv/bin/python -m pip --version >/dev/null 2>&1; } || make_venv

# Only on Linux does the usual PyTorch come with CUDA. One that is installed, or that pip finds on disk, is kept.
if [ "$(uname -s)" = Linux ] && ! install --no-deps --no-index torch 2>/dev/null; then
    if nvidia-smi -L >/dev/null 2>&1; then
        say "An NVIDIA GPU was found, so PyTorch comes with CUDA: about 3 GB to download."
    elif ! install_cpu_torch; then
        say "PyTorch's CPU build is not to be had, so the usual one is taken, with CUDA: about 3 GB to download."
    fi
fi
install --editable ".[$1]"
