#!/bin/sh
# Starts a py_binary or py_test on the pinned Python. The rules' own launcher is a Python script,
# so it would need another Python on the action's PATH.
set -eu
RUNFILES_DIR=$(cd "${TEST_SRCDIR:-$0.runfiles}" && pwd)
PYTHONPATH=$RUNFILES_DIR/%workspace_name%
for folder in $(echo "%imports%" | tr : ' '); do
  PYTHONPATH=$PYTHONPATH:$RUNFILES_DIR/$folder
done
export RUNFILES_DIR PYTHONPATH PYTHONDONTWRITEBYTECODE=1 PYTHONNOUSERSITE=1 PYTHONSAFEPATH=1
exec "$RUNFILES_DIR/%python_binary%" "$RUNFILES_DIR/%main%" "$@"
