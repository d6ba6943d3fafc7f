"""A file server on loopback that can misbehave in the ways that real ones do."""

import hashlib
import os
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch


@dataclass
class Site:
    files: dict
    url: str = ""
    cut_after: int | None = None
    """Drop each connection after this many bytes."""
    honours_ranges: bool = True
    refuses_ranges: bool = False
    claimed_size: int | None = None
    starts: list = field(default_factory=list)
    """The offset from which each request was served."""


@contextmanager
def serve(files):
    site = Site(files)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            content = site.files.get(self.path.lstrip("/"))
            if content is None:
                return self.send_error(404)
            tag = f'"{hashlib.sha256(content).hexdigest()}"'
            asked = self.headers.get("Range")
            if asked and site.refuses_ranges:
                return self.send_error(400)
            ranged = asked and site.honours_ranges and self.headers.get("If-Range", tag) == tag
            start = int(asked.removeprefix("bytes=").rstrip("-")) if ranged else 0
            site.starts.append(start)
            size = len(content)
            self.send_response(200 if not ranged else 206 if start < size else 416)
            if ranged:
                span = f"{start}-{size - 1}" if start < size else "*"
                self.send_header("Content-Range", f"bytes {span}/{size}")
            self.send_header("ETag", tag)
            self.send_header("Content-Length", str(site.claimed_size or size - start))
            self.end_headers()
            self.wfile.write(content[start:][: site.cut_after])

        def log_message(self, *args):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.handle_error = lambda *args: None  # clients hang up on purpose
    site.url = f"http://127.0.0.1:{server.server_port}"
    thread = threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True)
    thread.start()
    try:
        with patch.dict(os.environ, no_proxy="127.0.0.1"):
            yield site
    finally:
        server.shutdown()
        server.server_close()
        thread.join()
