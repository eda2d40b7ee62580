#!/bin/sh
# Prints the first of the given programs that is a Python in the range that pyproject.toml declares.
for program in "$@"; do
    if "$program" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' 2>/dev/null; then
        exec echo "$program"
    fi
done
echo "datalake needs Python 3.11, 3.12 or 3.13: dbt-core 1.11 does not run on 3.14." >&2
echo "Install one, such as with 'brew install python@3.13' or 'uv python install 3.13'." >&2
echo "If it is not on the PATH, run: make PYTHON=/path/to/python3.13" >&2
exit 1
