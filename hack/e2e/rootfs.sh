#!/usr/bin/env bash
# rootfs.sh DIR PROGRAM... makes DIR the root of an image that holds this machine's programs and their libraries.
set -euo pipefail

dir=$1
shift
rm -rf "$dir"
for name; do
  program=$(type -P "$name") || { echo "$name is not on PATH: install it" >&2 && exit 1; }
  install -D "$program" "$dir/usr/bin/${name##*/}"
  # ldd fails for a static program.
  for library in $(ldd "$program" 2>/dev/null | grep -o '/[^ ]*' || true); do
    [ -e "$dir$library" ] || install -D "$library" "$dir$library"
  done
done
