#!/bin/sh
# Usage: unpack.sh DIRECTORY ARCHITECTURE PACKAGE...
# Unpacks Debian packages, and all they depend on, into a directory. Apt runs on a state of its
# own and no package script runs, so this needs no root and the system's packages stay as they are.
set -eu
root=$1 architecture=$2
shift 2
[ "$(cat "$root/.packages" 2>/dev/null)" != "$*" ] || exit 0

state=$(dirname "$root")/apt-$architecture
mkdir -p "$state/lists/partial" "$state/archives/partial"
: >"$state/status"
apt() {
    apt-get -qq -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture" \
        -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state" \
        -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)" "$@" </dev/null
}

echo "Fetching for $architecture: $*"
apt update || echo "Going on with the package lists at hand." >&2
apt clean
apt install -y --download-only --no-install-recommends "$@"
rm -rf "$root"
mkdir -p "$root"
for package in "$state"/archives/*.deb; do
    dpkg-deb --extract "$package" "$root"
done
apt clean

# A link to an absolute path would lead a linker out of the directory.
find "$root" -type l -lname '/*' | while read -r link; do
    ln -sfnr "$root$(readlink "$link")" "$link"
done
echo "$*" >"$root/.packages"
