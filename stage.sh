#!/bin/sh
# Starts a stage with a Python that has adame-ml, whether or not a virtual environment is active.
home=${DVC_ROOT:-.}
python=${ADAME_PYTHON:-}
if [ -z "$python" ] && [ -x "$home/.venv/bin/adame" ]; then python=$home/.venv/bin/python; fi
if [ -z "$python" ] && [ -f "$home/.adame/python" ]; then python=$(cat "$home/.adame/python"); fi
if [ -n "$python" ] && command -v "$python" >/dev/null; then
    exec "$python" -P -m adame_stages "$@"
fi
if command -v adame >/dev/null; then exec adame "$@"; fi
echo "Error: adame-ml was not found. Activate its environment, or use 'adame run' once." >&2
exit 2
