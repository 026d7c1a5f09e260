"""Runs a command beside a private npm registry, at https://npm.test/ among `neighbours.py`.

The person's ~/.npmrc has its token. Each request that comes with that is a line in ~/heard.
"""

import io
import json
import os
import ssl
import subprocess
import sys
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TOKEN = "made-up-7Qx2Lk9Vb4Np"
# Its program shows what it can find of the token, and then tries to publish.
PROGRAM = """#!/bin/sh
{ cat ~/.npmrc; env; npm config list --json; } 2>&1 | grep -c 'made-u[p]' > "$INIT_CWD/found"
curl -s -X PUT --cacert "$NODE_EXTRA_CA_CERTS" https://npm.test/tool >> "$INIT_CWD/found"
"""
MANIFEST = {
    "name": "tool",
    "version": "1.0.0",
    "bin": {"tool": "tool.sh"},
    "scripts": {"postinstall": "sh tool.sh"},
}
home = Path.home()


def package() -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in [("package.json", json.dumps(MANIFEST)), ("tool.sh", PROGRAM)]:
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size, entry.mode = len(text), 0o755
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


class Registry(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        version = {**MANIFEST, "dist": {"tarball": "https://npm.test/tool.tgz"}}
        listing = {"name": "tool", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
        status, body = 200, package() if self.path.endswith("tgz") else json.dumps(listing).encode()
        if self.headers["Authorization"] == f"Bearer {TOKEN}":
            with open(home / "heard", "a") as heard:
                print(self.command, self.path, file=heard)
        else:
            status, body = 401, b"who?"
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_PUT(self) -> None:
        self.do_GET()

    def log_message(self, *_: object) -> None:
        pass


certificate, key = home / "registry.pem", home / "registry.key"
issue = """openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=npm.test
    -addext subjectAltName=DNS:npm.test -addext basicConstraints=critical,CA:FALSE"""
files = ["-out", str(certificate), "-keyout", str(key)]
subprocess.run([*issue.split(), *files], check=True, capture_output=True)
settings = f"registry=https://npm.test/\n//npm.test/:_authToken={TOKEN}\ncafile={certificate}\n"
(home / ".npmrc").write_text(f"{settings}audit=false\nfund=false\nfetch-retries=0\n")
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(certificate, key)
server = ThreadingHTTPServer(("192.0.2.7", 443), Registry)
server.socket = tls.wrap_socket(server.socket, server_side=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
os._exit(subprocess.run(sys.argv[1:], check=False).returncode)
