#!/usr/bin/env bash
# Installs the package from the given source, outside the checkout, and runs its demo in a sandbox of its own.
set -euo pipefail
work=$(mktemp -d)
chmod 755 "$work"
export DATA_AGENT_HOME=$work/home
trap '"$work/venv/bin/data-agent" sandbox down || true; rm -rf "$work"' EXIT

python3 -m venv "$work/venv"
"$work/venv/bin/pip" install -q "$1"
cd "$work"
venv/bin/data-agent demo | tee shown
grep -q 'auditor was granted' shown
if grep "I can't" shown; then exit 1; fi
