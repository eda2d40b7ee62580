#!/bin/sh
# Installs the named programs that are missing, as root on Debian. Elsewhere it says what to install.
set -eu

missing=""
for name in "$@"; do
    case $name in
        postgresql) ls /usr/lib/postgresql/*/bin/initdb || command -v initdb ;;
        *) command -v "$name" ;;
    esac >/dev/null 2>&1 || missing="$missing $(echo "$name" | sed 's/^java$/default-jre-headless/')"
done
[ -n "$missing" ] || exit 0

if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
    echo "Install these first, by their names on Debian: sudo apt-get install$missing" >&2
    exit 1
fi
apt-get update -qq
# shellcheck disable=SC2086
DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends $missing
