"""What the benchmark's model servers share: a JSON endpoint on loopback, and a cache of results on disk."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import diskcache
import platformdirs

# A model takes minutes over SciFact, so a second run of the benchmark reuses its results.
cache = diskcache.Cache(platformdirs.user_cache_path("pg-data-agent") / "bench-search")


def serve(answer):
    """Answers each request with `answer(request)`. Prints the base_url, and ends when its standard input is closed."""
    one_at_a_time = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def log_message(self, *_):
            pass

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            with one_at_a_time:
                body = json.dumps(answer(request)).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
    sys.stdin.read()
