#!/bin/sh
# usage: poireau.sh [PID | '*'] [OPTION...]
# Follows a process, or every profiled one. The analyzer takes over this pid, so signals reach it.
exec python3 "$(dirname "$(readlink -f "$0")")/poireau.py" watch "$@"
