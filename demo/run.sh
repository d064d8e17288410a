#!/usr/bin/env bash
# Starts a leaking daemon, attaches to it for a few seconds, and prints the report.
set -euo pipefail
cd "$(dirname "$0")/.."

scratch=$(mktemp -d)
server=
trap '[ -z "$server" ] || kill "$server" 2>/dev/null; rm -rf "$scratch"' EXIT

"${CC:-cc}" -g demo/server.c -o "$scratch/server"
cp libpoireau.so "$scratch"

# A ledger in a file can be read even where debuggers are not allowed.
echo "Starting a daemon with LD_PRELOAD=libpoireau.so POIREAU_SAMPLE_PERIOD_BYTES=256K"
LD_PRELOAD=$scratch/libpoireau.so POIREAU_SAMPLE_PERIOD_BYTES=256K POIREAU_LEDGER_DIR=$scratch \
    "$scratch/server" &
server=$!
sleep 0.3

echo "Running scripts/poireau.sh $server for 8 seconds"
timeout --foreground --preserve-status -s INT 8 scripts/poireau.sh "$server"
