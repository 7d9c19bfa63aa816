#!/bin/sh
# Usage: matrix.sh DIRECTORY PACKAGE=VERSION...
# Installs each server from conda-forge as DIRECTORY/PACKAGE-VERSION, unless it is there.
set -eu
directory=$1
shift

for server in "$@"; do
    prefix=$directory/${server%=*}-${server#*=}
    [ ! -x "$prefix/bin/${server%=*}" ] || continue
    if ! command -v micromamba >/dev/null; then
        echo "The servers come from conda-forge. Install micromamba, then run this again:" >&2
        echo "https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2
        exit 1
    fi
    echo "Installing $server"
    rm -rf "$prefix"
    micromamba create --yes --quiet --root-prefix "$directory/.micromamba" --prefix "$prefix" \
        --override-channels --channel conda-forge "$server" </dev/null
done
