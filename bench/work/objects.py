"""Builds, serialises and drops many small objects."""

import json

kept = []
for turn in range(4):
    rows = [{"id": n, "name": f"row {n}", "tags": [str(n % 7)] * 3} for n in range(12_000)]
    kept.append(json.loads(json.dumps(rows))[:: turn + 8])
print(sum(map(len, kept)))
