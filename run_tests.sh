#!/bin/sh
# Sets up .venv if it needs it, then runs pytest with these arguments.
exec sh "$(dirname "$0")/run_all.sh" --tests "$@"
