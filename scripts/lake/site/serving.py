"""Serves a site on loopback. Files in its folder that are not part of it stay private."""

import mimetypes
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from lake.errors import LakeError
from lake.site.output import site_files

HOST = "127.0.0.1"


def server(folder: Path, port: int) -> ThreadingHTTPServer:
    """It reads the folder at each request, so a site that is built again shows at once."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            name = unquote(urlsplit(self.path).path).removeprefix("/") or "index.html"
            # A web page could point its own host name at 127.0.0.1 and read the site through it.
            if self.headers.get("Host", "").partition(":")[0] not in (HOST, "localhost"):
                self.send_error(HTTPStatus.MISDIRECTED_REQUEST)
            elif name not in site_files(folder) or not (folder / name).is_file():
                self.send_error(HTTPStatus.NOT_FOUND)
            else:
                content = (folder / name).read_bytes()
                self.send_response(HTTPStatus.OK)
                self.send_header("Cache-Control", "no-store")
                self.send_header("Content-Type", mimetypes.guess_type(name)[0] or "text/plain")
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    try:
        return ThreadingHTTPServer((HOST, port), Handler)
    except OSError as error:
        raise LakeError(
            f"Cannot serve on port {port}: {error.strerror}. Choose another with --port. "
            "The site was written."
        ) from None
