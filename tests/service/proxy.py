"""A loopback proxy that rewrites the JSON responses of a real server."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from tests.support.processes import TIMEOUT_SECONDS

UNKNOWN_ALGORITHM = "future_algorithm"
UNKNOWN_FIELD = "future_field"
# The keys of these objects are data, such as metric names, rather than fields.
MAPPING_FIELDS = {"summary", "metrics", "estimates", "counts", "parameters"}
MAPPING_FIELDS |= {"constants", "terms", "settings"}
REQUEST_HEADERS = ("Content-Type", "Idempotency-Key", "Prefer")


def add_unknown_fields(value, field=None):
    """Return the JSON `value` of `field` with `UNKNOWN_FIELD` added to every model in it."""
    if isinstance(value, list):
        return [add_unknown_fields(item) for item in value]
    if not isinstance(value, dict) or field == "parameters":
        return value
    fields = {key: add_unknown_fields(item, key) for key, item in value.items()}
    return fields if field in MAPPING_FIELDS else fields | {UNKNOWN_FIELD: 7}


def simulate_newer_server(document):
    """Return `document` with unknown fields, and with its algorithm renamed."""
    document = add_unknown_fields(document)
    if isinstance(document.get("algorithm"), dict):
        document["algorithm"]["name"] = UNKNOWN_ALGORITHM
    elif document.get("algorithm"):
        document["algorithm"] = UNKNOWN_ALGORITHM
    return document


@contextmanager
def start_rewriting_proxy(server_url, rewrite):
    """Yield the URL of a proxy for `server_url` that applies `rewrite` to each JSON response."""

    class Handler(BaseHTTPRequestHandler):
        def forward_request(self):
            response = upstream.request(
                self.command,
                self.path,
                content=self.rfile.read(int(self.headers.get("Content-Length", 0))),
                headers={key: self.headers[key] for key in REQUEST_HEADERS if key in self.headers},
            )
            # A client cannot read a newer server's saved result.
            is_json = "json" in response.headers.get("Content-Type", "")
            body = json.dumps(rewrite(response.json())).encode() if is_json else b""
            self.send_response(response.status_code)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = forward_request

        def log_message(self, *_):
            """Disable the access log, which would mix with the command's captured output."""

    with (
        httpx.Client(base_url=server_url, timeout=TIMEOUT_SECONDS, trust_env=False) as upstream,
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy,
    ):
        thread = threading.Thread(target=proxy.serve_forever, kwargs={"poll_interval": 0.05})
        thread.start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()
            thread.join()
