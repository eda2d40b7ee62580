#!/bin/sh
# Installs the named programs that are missing, with apt-get. Where it cannot, it says what to install.
set -eu

missing=""
for name in "$@"; do
    case $name in
        postgresql) ls /usr/lib/postgresql/*/bin/initdb || command -v initdb ;;
        *) command -v "$name" ;;
    esac >/dev/null 2>&1 || missing="$missing $(echo "$name" | sed 's/^java$/default-jre-headless/')"
done
[ -n "$missing" ] || exit 0

sudo=""
[ "$(id -u)" = 0 ] || sudo=sudo
if ! command -v apt-get >/dev/null || ! command -v "${sudo:-true}" >/dev/null; then
    echo "Install these programs first. On Debian they are named:$missing" >&2
    exit 1
fi
echo "Installing:$missing" >&2
$sudo apt-get update -qq
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends $missing
