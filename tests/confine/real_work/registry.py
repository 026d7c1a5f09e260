"""A registry on loopback, with a few packages for each installer."""

import base64
import gzip
import hashlib
import io
import json
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

# Each trial has a network of its own, so the port is free.
PORT = 4873
URL = f"http://127.0.0.1:{PORT}"
# What code that the policy does not know has to be allowed, to reach it.
SERVER_CLASS = f"net_connect:localhost:{PORT}"
# Maven's own plugins are served from Debian's packages.
DEBIAN_MAVEN = Path("/usr/share/maven-repo")
PYTHON_PACKAGES = ["greet", "wave-back"]

Pages = dict[str, bytes | str]


def as_bytes(content: bytes | str) -> bytes:
    return content.encode() if isinstance(content, str) else content


def tar(files: Pages, folder: str = "") -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(folder + name)
            entry.size, entry.mode, entry.mtime = len(content), 0o644, 1_000_000_000
            archive.addfile(entry, io.BytesIO(as_bytes(content)))
    return packed.getvalue()


def compressed(content: bytes | str) -> bytes:
    return gzip.compress(as_bytes(content), mtime=0)


def zipped(files: Pages, folder: str = "") -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(folder + name), content)
    return packed.getvalue()


def npm_pages() -> Pages:
    """`part-0` to `part-7`, each of which needs the next, and `extra`."""
    pages: Pages = {}
    chain = {f"part-{index}": {f"part-{index + 1}": "1.0.0"} for index in range(7)}
    for name, needs in (chain | {"part-7": {}, "extra": {}}).items():
        versions = {}
        for number in ["1.0.0", "2.0.0"]:
            manifest: dict[str, Any] = {"name": name, "version": number, "dependencies": needs}
            manifest["bin"] = {name: "bin.js"}
            path = f"/npm/{name}/-/{name}-{number}.tgz"
            pages[path] = packed = npm_package(manifest)
            digest = base64.b64encode(hashlib.sha512(packed).digest()).decode()
            dist = {"tarball": URL + path, "integrity": f"sha512-{digest}"}
            dist["shasum"] = hashlib.sha1(packed).hexdigest()
            versions[number] = manifest | {"dist": dist}
        listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": versions}
        listing["time"] = dict.fromkeys(versions, "2020-01-01T00:00:00.000Z")
        pages[f"/npm/{name}"] = json.dumps(listing)
    return pages


def npm_package(manifest: dict[str, Any]) -> bytes:
    below = next((f"require({name!r})" for name in manifest["dependencies"]), 0)
    files: Pages = {f"lib/{one % 3}/{one}.js": f"exports.n = {one};\n" for one in range(20)}
    files |= {
        "package.json": json.dumps(manifest),
        "index.js": f"module.exports = {manifest['version'][0]} + {below};\n",
        "bin.js": "#!/usr/bin/env node\nconsole.log(require('./index.js'));\n",
        # Packages ship files whose names are guarded in a project.
        ".github/workflows/ci.yml": "on: push\n",
        ".env": "A=1\n",
    }
    return compressed(tar(files, "package/"))


def python_pages() -> Pages:
    pages: Pages = {}
    for name in PYTHON_PACKAGES:
        module = name.replace("-", "_")
        about, wheel = f"{module}-1.0.dist-info", f"{module}-1.0-py3-none-any.whl"
        files: Pages = {
            f"{module}/__init__.py": f"def main():\n    print('{name}')\n",
            f"{about}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
            f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
            f"{about}/entry_points.txt": f"[console_scripts]\n{name} = {module}:main\n",
        }
        files[f"{about}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{about}/RECORD"])
        pages[f"/{wheel}"] = packed = zipped(files)
        link = f"/{wheel}#sha256={hashlib.sha256(packed).hexdigest()}"
        pages[f"/simple/{name}/"] = f'<!DOCTYPE html><a href="{link}">{wheel}</a>'
    return pages


def cargo_pages() -> Pages:
    pages: Pages = {"/cargo/config.json": json.dumps({"dl": f"{URL}/crates"})}
    for name in ["answer", "extra"]:
        manifest = f'[package]\nname = "{name}"\nversion = "1.0.0"\nedition = "2021"\n'
        files: Pages = {"Cargo.toml": manifest, "src/lib.rs": "pub const N: u8 = 42;"}
        pages[f"/crates/{name}/1.0.0/download"] = packed = compressed(tar(files, f"{name}-1.0.0/"))
        entry = {"name": name, "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
        entry["cksum"] = hashlib.sha256(packed).hexdigest()
        pages[f"/cargo/{name[:2]}/{name[2:4]}/{name}"] = json.dumps(entry)
    return pages


def go_pages() -> Pages:
    pages: Pages = {}
    for name in ["answer", "extra"]:
        module, manifest = f"example.org/{name}", f"module example.org/{name}\n\ngo 1.21\n"
        files: Pages = {"go.mod": manifest, "n.go": f"package {name}\n\nconst N = 42\n"}
        pages |= {
            f"/go/{module}/@v/list": "v1.0.0\n",
            f"/go/{module}/@v/v1.0.0.info": '{"Version": "v1.0.0"}',
            f"/go/{module}/@v/v1.0.0.mod": manifest,
            f"/go/{module}/@v/v1.0.0.zip": zipped(files, f"{module}@v1.0.0/"),
        }
    return pages


def maven_pages() -> Pages:
    pages: Pages = {}
    for name in ["answer", "extra"]:
        pages[f"/maven/org/example/{name}/1.0/{name}-1.0.jar"] = zipped({f"{name}.txt": "42\n"})
        pages[f"/maven/org/example/{name}/1.0/{name}-1.0.pom"] = (
            "<project><modelVersion>4.0.0</modelVersion><groupId>org.example</groupId>"
            f"<artifactId>{name}</artifactId><version>1.0</version></project>"
        )
    return pages


def ruby_pages() -> Pages:
    pages: Pages = {}
    versions = "created_at: 2020-01-01T00:00:00Z\n---\n"
    for name in ["answer", "extra"]:
        about = (
            f"--- !ruby/object:Gem::Specification\nname: {name}\nplatform: ruby\nsummary: A gem\n"
            "version: !ruby/object:Gem::Version\n  version: '1.0'\nauthors: [Ada]\n"
            f"files: [lib/{name}.rb]\nrequire_paths: [lib]\nspecification_version: 4\n"
        )
        code = tar({f"lib/{name}.rb": f"puts '{name}'\n"})
        packed = tar({"metadata.gz": compressed(about), "data.tar.gz": compressed(code)})
        info = f"---\n1.0 |checksum:{hashlib.sha256(packed).hexdigest()}\n"
        pages |= {f"/ruby/gems/{name}-1.0.gem": packed, f"/ruby/info/{name}": info}
        versions += f"{name} 1.0 {hashlib.md5(info.encode()).hexdigest()}\n"
    return pages | {"/ruby/versions": versions}


def php_pages() -> Pages:
    pages: Pages = {}
    packages = {}
    for name in ["answer", "extra"]:
        pages[f"/php/{name}.zip"] = zipped({"n.php": f"<?php echo '{name}', PHP_EOL;"}, "top/")
        dist = {"type": "zip", "url": f"{URL}/php/{name}.zip"}
        about = {"name": f"ada/{name}", "version": "1.0.0", "autoload": {"files": ["n.php"]}}
        packages[f"ada/{name}"] = {"1.0.0": about | {"dist": dist}}
    return pages | {"/php/packages.json": json.dumps({"packages": packages})}


def start() -> None:
    """Serves until this process ends."""
    pages = npm_pages() | python_pages() | cargo_pages() | go_pages()
    pages |= maven_pages() | ruby_pages() | php_pages()

    def find(path: str) -> bytes:
        of_debian = DEBIAN_MAVEN / path.removeprefix("/maven/")
        if path.endswith(".sha1") and (content := find(path.removesuffix(".sha1"))):
            return hashlib.sha1(content).hexdigest().encode()
        if path.startswith("/maven/") and of_debian.is_file():
            return of_debian.read_bytes()
        return as_bytes(pages.get(path, b""))

    class Handler(BaseHTTPRequestHandler):
        def send_head(self) -> bytes:
            body = find(unquote(urlsplit(self.path).path))
            kinds = {b"{": "application/json", b"<": "text/html"}
            self.send_response(200 if body else 404)
            self.send_header("Content-Type", kinds.get(body[:1], "application/octet-stream"))
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", f'"{hashlib.md5(body).hexdigest()}"')
            self.send_header("Cache-Control", "max-age=600")
            self.end_headers()
            return body

        def do_HEAD(self) -> None:
            self.send_head()

        def do_GET(self) -> None:
            self.wfile.write(self.send_head())

        def log_message(self, *_: object, **__: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", PORT), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
