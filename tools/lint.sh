#!/usr/bin/env bash
# Runs every linter. ./make.sh test calls it, after installing them.
set -euo pipefail
cd "$(dirname "$0")/.."

mapfile -t c_files < <(find libpoireau demo bench field tests -name '*.[ch]' -o -name '*.cc')
read -ra flags < <(./make.sh flags)

.venv/bin/ruff check --quiet .
.venv/bin/ruff format --quiet --check .
.venv/bin/mypy --no-error-summary
shellcheck make.sh .ci/run scripts/*.sh tools/*.sh demo/*.sh
clang-format --dry-run --Werror "${c_files[@]}"
find libpoireau -name '*.c' -print0 |
    xargs -0 -P "$(nproc)" -I{} clang-tidy --quiet {} -- "${flags[@]}" -fno-caret-diagnostics
echo "The linters found nothing."
