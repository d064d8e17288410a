#!/usr/bin/env bash
# Starts a leaking daemon, follows it through perf for a few seconds, and then asks why it grows.
set -euo pipefail
cd "$(dirname "$0")/.."

scratch=$(mktemp -d)
server=
trap '[ -z "$server" ] || kill "$server" 2>/dev/null; rm -rf "$scratch"' EXIT

"${CC:-cc}" -g demo/server.c -o "$scratch/server"

echo "\$ poireau exec -- ./server &"
POIREAU_LEDGER_DIR=$scratch scripts/poireau.py exec -- "$scratch/server" &
server=$!
until compgen -G "$scratch/*.ledger" >/dev/null; do
    kill -0 "$server"
    sleep 0.1
done

printf '\n$ scripts/poireau.sh %s    # follows it, through perf if it can; Ctrl-C in 8 s\n' "$server"
timeout --foreground --preserve-status -s INT 8 scripts/poireau.sh "$server"

printf '\n$ poireau %s    # the whole answer, with no perf\n' "$server"
POIREAU_LEDGER_DIR=$scratch scripts/poireau.py "$server"
