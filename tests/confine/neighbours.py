"""Runs a command among made-up hosts, in network and mount namespaces that hold nothing else.

The name server gives 192.0.2.7 for any name, but for the few below. Every server answers with
"served", and each look-up and each request to a proxy is a line in ~/heard.
"""

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from io import BufferedRWPair
from pathlib import Path

ADDRESSES = {"near.test": ["127.0.0.1"], "six.test": ["2001:db8::7"]}
home = Path.home()


def hear(line: str) -> None:
    with open(home / "heard", "a") as heard:
        print(line, file=heard)


def answer_lookups(server: socket.socket) -> None:
    while True:
        query, asker = server.recvfrom(512)
        end, labels = 12, []
        while length := query[end]:
            labels.append(query[end + 1 : end + 1 + length].decode())
            end += 1 + length
        name, kind = ".".join(labels), query[end + 1 : end + 3]
        hear(f"look-up {name}")
        family = socket.AF_INET if kind == b"\0\1" else socket.AF_INET6
        addresses = [] if "absent" in name else ADDRESSES.get(name, ["192.0.2.7"])
        found = [socket.inet_pton(family, a) for a in addresses if (":" in a) == (kind != b"\0\1")]
        records = [b"\xc0\x0c" + kind + b"\0\1\0\0\0\0\0" + bytes([len(a)]) + a for a in found]
        head = query[:2] + b"\x81\x80\0\1\0" + bytes([len(records)]) + bytes(4)
        server.sendto(head + query[12 : end + 5] + b"".join(records), asker)


def read_head(stream: BufferedRWPair) -> list[str]:
    return [line.decode().strip() for line in iter(stream.readline, b"\r\n")]


def web(stream: BufferedRWPair) -> None:
    if stream.peek(1):
        read_head(stream)
        stream.write(b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nserved\n")


def http_proxy(stream: BufferedRWPair) -> None:
    """Like Squid, it opens tunnels only to one port. It keeps a connection open if it can."""
    while stream.peek(1):
        first, *fields = read_head(stream)
        login = [field.split()[-1] for field in fields if field.startswith("Proxy-Authorization")]
        hear(" ".join(["proxy", *first.split()[:2], *login]))
        if not first.startswith("CONNECT"):
            stream.write(b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nserved\n")
        elif ":443 " in first:
            stream.write(b"HTTP/1.1 200 OK\r\n\r\n")
            stream.flush()
            return web(stream)
        else:
            stream.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
        stream.flush()


def socks_proxy(stream: BufferedRWPair) -> None:
    def counted() -> bytes:
        return stream.read(stream.read(1)[0])

    def say(answer: bytes) -> None:
        stream.write(answer)
        stream.flush()

    stream.read(1), counted()
    say(b"\5\2")
    _, user, password = stream.read(1), counted(), counted()
    say(b"\1\0")
    host = counted().decode() if stream.read(4)[3] == 3 else socket.inet_ntoa(stream.read(4))
    port = int.from_bytes(stream.read(2), "big")
    hear(f"socks {host}:{port} {user.decode()}:{password.decode()}")
    say(b"\5\0\0\1" + bytes(6))
    web(stream)


def start(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def serve(server: socket.socket, talk: Callable[[BufferedRWPair], None]) -> None:
    def one(client: socket.socket) -> None:
        with client, client.makefile("rwb") as stream:
            talk(stream)

    while True:
        start(one, server.accept()[0])


for name, text in [
    ("resolv.conf", "nameserver 192.0.2.53\nsearch office.test\noptions ndots:1\n"),
    ("hosts", "127.0.0.1 localhost\n192.0.2.8 listed.test\n"),
]:
    (home / name).write_text(text)
    subprocess.run(["mount", "--bind", home / name, f"/etc/{name}"], check=True)
routes = "link set lo up\nroute add local 192.0.2.0/24 dev lo\nroute add local 2001:db8::/64 dev lo"
subprocess.run(["ip", "-batch", "-"], input=routes + "\n", text=True, check=True)
names = socket.socket(type=socket.SOCK_DGRAM)
names.bind(("192.0.2.53", 53))
start(answer_lookups, names)
for port, talk in [(80, web), (3128, http_proxy), (1080, socks_proxy)]:
    server = socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True)
    start(serve, server, talk)
(home / "heard").write_text("")
os._exit(subprocess.run(sys.argv[1:], check=False).returncode)
