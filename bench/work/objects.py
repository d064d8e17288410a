"""usage: objects.py TURNS. Builds, serialises and drops many small objects."""

import json
import sys

kept = []
for turn in range(int(sys.argv[1])):
    rows = [{"id": n, "name": f"row {n}", "tags": [str(n % 7)] * 3} for n in range(12_000)]
    kept.append(json.loads(json.dumps(rows))[:: turn + 8])
print(sum(map(len, kept)))
