"""Python's own web server, which answers some requests and then waits for its input to end."""

import http.client
import http.server
import sys
import threading

server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
for _ in range(200):
    connection = http.client.HTTPConnection("127.0.0.1", server.server_port)
    connection.request("GET", "/")
    connection.getresponse().read()
    connection.close()
print(flush=True)
sys.stdin.read()
