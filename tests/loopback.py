"""A server on loopback that answers as a web server, as S3, and as ERDDAP's griddap does."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


class Server(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.address = folder, f"http://127.0.0.1:{self.server_port}"
        self.serves_ranges = self.gives_versions = True
        # What the next requests get instead: a status, or "cut" for half of the body.
        self.faults = []
        self.authorisation = self.dataset = None
        self.requests, self.bytes_sent = [], 0
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, *_):
        """Clients hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        server.requests.append(self.path)
        self.fault = server.faults.pop(0) if server.faults else None
        file = server.folder / unquote(url.path).strip("/")
        if isinstance(self.fault, int):
            self.answer(self.fault)
        elif server.authorisation not in (None, self.headers["Authorization"]):
            self.answer(401)
        elif url.path.startswith("/erddap/"):
            self.erddap(url)
        elif "list-type=2" in url.query:
            keys = [path.relative_to(file).as_posix() for path in file.rglob("*") if path.is_file()]
            prefix = parse_qs(url.query).get("prefix", [""])[0]
            items = "".join(
                f"<Contents><Key>{x}</Key></Contents>" for x in keys if x.startswith(prefix)
            )
            self.answer(200, f"<ListBucketResult>{items}</ListBucketResult>".encode())
        elif file.is_file():
            self.file(file.read_bytes())
        else:
            self.answer(404)

    def answer(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        self.server.bytes_sent += len(body)
        self.wfile.write(body[: len(body) // 2] if self.fault == "cut" else body)

    def file(self, body):
        headers = [("ETag", f'"{hashlib.md5(body).hexdigest()}"')] * self.server.gives_versions
        if not (self.headers["Range"] and self.server.serves_ranges):
            return self.answer(200, body, headers)
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        extent = ("Content-Range", f"bytes {first}-{min(last, len(body) - 1)}/{len(body)}")
        self.answer(206, body[first : last + 1], [*headers, extent])

    def erddap(self, url):
        dataset = self.server.dataset
        if url.path == "/erddap/info/crw/index.json":
            rows = [["attribute", "NC_GLOBAL", "title", "String", "Synthetic"]]
            for name, variable in dataset.variables.items():
                kind, is_axis = (
                    {"float32": "float", "float64": "double"}[variable.dtype.name],
                    name in dataset.dims,
                )
                about = f"nValues={variable.size}" if is_axis else ", ".join(variable.dims)
                rows.append(["dimension" if is_axis else "variable", name, "", kind, about])
                for key, value in variable.attrs.items():
                    rows.append(
                        [
                            "attribute",
                            name,
                            key,
                            "String" if isinstance(value, str) else kind,
                            str(value),
                        ]
                    )
            return self.answer(200, json.dumps({"table": {"rows": rows}}).encode())
        if url.path != "/erddap/griddap/crw.nc" or "[" in url.query:
            return self.answer(400)
        variable = dataset[unquote(url.query).partition("[")[0]]
        spans = re.findall(r"\[(\d+):1:(\d+)\]", unquote(url.query))
        subset = variable[tuple(slice(int(first), int(last) + 1) for first, last in spans)]
        subset = (
            subset.coords.to_dataset() if variable.name in dataset.dims else subset.to_dataset()
        )
        self.answer(200, bytes(subset.to_netcdf(engine="scipy")))
