"""A registry on loopback with a few packages for npm, pip and cargo."""

import base64
import hashlib
import io
import json
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def tarball(folder, files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"{folder}/{name}")
            entry.size, entry.mode, entry.mtime = len(text), 0o644, 1_000_000_000
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def npm_pages(url):
    pages = {}
    for index in range(8):
        name = f"part-{index}"
        needs = {f"part-{index + 1}": "1.0.0"} if index < 7 else {}
        versions = {}
        for number in ["1.0.0", "2.0.0"]:
            manifest = {"name": name, "version": number, "dependencies": needs}
            manifest["bin"] = {name: "bin.js"}
            packed, path = npm_package(manifest), f"/npm/{name}/-/{name}-{number}.tgz"
            digest = base64.b64encode(hashlib.sha512(packed).digest()).decode()
            dist = {"tarball": url + path, "integrity": f"sha512-{digest}"}
            versions[number] = manifest | {"dist": dist}
            pages[path] = ("application/octet-stream", packed)
        listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": versions}
        pages[f"/npm/{name}"] = ("application/json", json.dumps(listing).encode())
    return pages


def npm_package(manifest):
    below = next((f"require({name!r})" for name in manifest["dependencies"]), 0)
    files = {f"lib/{one % 3}/{one}.js": f"exports.n = {one};\n" for one in range(20)}
    files |= {
        "package.json": json.dumps(manifest),
        "index.js": f"module.exports = {manifest['version'][0]} + {below};\n",
        "bin.js": "#!/usr/bin/env node\nconsole.log(require('./index.js'));\n",
        # Packages ship files whose names are guarded in a project.
        ".github/workflows/ci.yml": "on: push\n",
        ".env": "A=1\n",
    }
    return tarball("package", files)


def python_pages():
    files = {
        "greet/__init__.py": "def main():\n    print('hello')\n",
        "greet-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n",
        "greet-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "greet-1.0.dist-info/entry_points.txt": "[console_scripts]\ngreet = greet:main\n",
    }
    record = "greet-1.0.dist-info/RECORD"
    files[record] = "".join(f"{name},,\n" for name in [*files, record])
    packed, wheel = io.BytesIO(), "greet-1.0-py3-none-any.whl"
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return {
        "/simple/greet/": ("text/html", f'<!DOCTYPE html><a href="/{wheel}">{wheel}</a>'.encode()),
        f"/{wheel}": ("application/octet-stream", packed.getvalue()),
    }


def cargo_pages(url):
    manifest = '[package]\nname = "answer"\nversion = "1.0.0"\nedition = "2021"\n'
    packed = tarball(
        "answer-1.0.0", {"Cargo.toml": manifest, "src/lib.rs": "pub const N: u8 = 42;"}
    )
    entry = {"name": "answer", "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
    entry["cksum"] = hashlib.sha256(packed).hexdigest()
    return {
        "/cargo/config.json": ("application/json", json.dumps({"dl": f"{url}/crates"}).encode()),
        "/cargo/an/sw/answer": ("text/plain", json.dumps(entry).encode()),
        "/crates/answer/1.0.0/download": ("application/octet-stream", packed),
    }


def start():
    """Serves until this process ends, and gives the address."""
    pages = {}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            kind, body = pages.get(self.path, ("text/plain", b""))
            self.send_response(200 if body else 404)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    url = f"http://127.0.0.1:{server.server_port}"
    pages |= npm_pages(url) | python_pages() | cargo_pages(url)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return url
