"""Three threads fill databases and compress them. It prints the same digest for each round."""

import hashlib
import json
import sqlite3
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing


def work(seed):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE rows (name)")
        rows = [(str(number * seed) * 50,) for number in range(200)]
        database.executemany("INSERT INTO rows VALUES (?)", rows)
        text = json.dumps(database.execute("SELECT * FROM rows ORDER BY name").fetchall())
    return zlib.decompress(zlib.compress(text.encode()))


with ThreadPoolExecutor(3) as pool:
    while True:
        print(hashlib.sha1(b"".join(pool.map(work, (3, 5, 7)))).hexdigest(), flush=True)
