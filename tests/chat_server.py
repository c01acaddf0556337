"""A chat completions server on loopback, for tests of everything that uses an endpoint."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def chat_server(answer):
    """Serve `answer(body)`: a reply's text, a whole choice, or an HTTP error status, alone or with a message.

    Has `.url`, `.bodies` and `.keys`.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.bodies.append(body)
            server.keys.append(self.headers["Authorization"])
            result = answer(body)
            if isinstance(result, int):
                result = result, f"refused {self.headers['Authorization']}"
            if isinstance(result, tuple):
                status, reply = result[0], {"error": {"message": result[1]}}
            elif isinstance(result, dict):
                status, reply = 200, {"choices": [result]}
            else:
                reason = "length" if result.endswith("...") else "stop"
                status, reply = 200, {"choices": [{"message": {"content": result}, "finish_reason": reason}]}
            data = json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.send_header("retry-after-ms", "1")
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.bodies, server.keys = f"http://127.0.0.1:{server.server_port}/v1", [], []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
