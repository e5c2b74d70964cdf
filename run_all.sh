#!/bin/sh
# Sets up .venv if it needs it, then runs question-study with these arguments.
# Any Python from 3.6 on can start bootstrap.py, which looks for one that suits the study.
for python in python3 python3.13 python3.12 python3.11 python; do
    if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 6))' 2>/dev/null; then
        exec "$python" "$(dirname "$0")/bootstrap.py" "$@"
    fi
done
echo "error: no Python 3 was found. Install Python 3.11, 3.12 or 3.13, then run the command again." >&2
exit 2
