"""usage: load.py RATE http|redis|memcached PORT. Ends at the first wrong reply.

Requests vary, but over a fixed set of keys, so a healthy service's memory has a bound.
"""

import http.client
import random
import socket
import sys
import time

rate, protocol, port = float(sys.argv[1]), sys.argv[2], int(sys.argv[3])


def value():
    return "v" * random.randrange(20, 3000)


def web():
    while True:
        connection = http.client.HTTPConnection("127.0.0.1", port)
        for _ in range(random.randrange(1, 20)):
            path = f"/page.html?item={random.randrange(200)}"
            connection.request("GET", path, headers={"Accept-Encoding": "gzip"})
            reply = connection.getresponse()
            if reply.status != 200 or not reply.read():
                sys.exit(f"status {reply.status}")
            yield
        connection.close()


def talk(commands, last, last_reply):
    with socket.create_connection(("127.0.0.1", port)) as server, server.makefile("rb") as replies:
        while True:
            batch = [line for _ in range(4) for line in commands(random.randrange(1000))]
            server.sendall("\r\n".join([*batch, last, ""]).encode())
            while not (line := replies.readline()).startswith(last_reply):
                if not line or line.startswith(b"-") or b"ERROR" in line:
                    sys.exit(f"reply {line}")
            yield


def redis(key):
    return (
        f"SET page:{key} {value()} EX 20",
        f"GET page:{key // 2}",
        f"HSET user:{key % 50} field{key % 20} {value()}",
        f"ZADD scores {random.random()} player{key}",
        f"LPUSH recent {value()}",
        "LTRIM recent 0 499",
    )


def memcached(key):
    text = value()
    return f"set page:{key} 0 20 {len(text)}", text, f"get page:{key // 2}"


requests = {
    "http": web(),
    "redis": talk(redis, "PING", b"+PONG"),
    "memcached": talk(memcached, "version", b"VERSION"),
}
for _ in requests[protocol]:
    time.sleep(random.expovariate(rate))
