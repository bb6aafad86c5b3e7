"""Servers on the loopback for a sandbox with rules to reach. Prints their ports, and then serves.

It never repeats a token: it says only whether the real one came.
"""

import base64
import hashlib
import os
import socketserver
import ssl
import subprocess
import sys
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TOKEN = sys.argv[1]
PACKAGE = "Package: greeting\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: x\n"
SET_UP = """
    mkdir -p simple/greeting deb/DEBIAN deb/usr/bin debian
    git init -q --bare project.git && git -C project.git config http.receivepack true
    key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
    openssl req -x509 $key -subj /CN=authority -keyout ca.key -out ca.pem
    openssl req -x509 $key -subj /CN=site -keyout site.key -out site.pem -CA ca.pem -CAkey ca.key \
        -addext basicConstraints=CA:FALSE \
        -addext subjectAltName=DNS:host.docker.internal,DNS:host.containers.internal
    printf %s "$0" > deb/DEBIAN/control
    echo 'echo from apt' > deb/usr/bin/greet && chmod -R 755 deb
    dpkg-deb --build deb debian/greeting.deb
"""
released = threading.Semaphore(0)


class Site(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def has_token(self):
        kind, _, value = self.headers.get("Authorization", "").partition(" ")
        return (
            base64.b64decode(value).decode().split(":")[1] if kind == "Basic" else value
        ) == TOKEN

    def say(self, status, body, headers=()):
        self.send_response(status)
        for name, value in [("Content-Length", len(body)), *headers]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        path, _, query = self.path.partition("?")
        if path == "/token":
            self.say(200, b"real" if self.has_token() else b"not real")
        elif path == "/redirect":
            self.say(302, b"", [("Location", query)])
        elif path == "/stream":
            self.wfile.write(
                b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n6\r\nfirst\n\r\n"
            )
            released.acquire()
            self.wfile.write(b"5\r\nlast\n\r\n0\r\n\r\n")
        elif path == "/release":
            released.release()
            self.say(200, b"")
        elif path == "/socket" and self.has_token() and self.headers["Upgrade"] == "websocket":
            self.wfile.write(
                b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
            )
            self.wfile.write(self.rfile.readline().upper())
            self.close_connection = True
        elif path.startswith("/project.git/"):
            self.git(b"")
        else:
            super().do_GET()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/digest":
            self.say(200, hashlib.sha256(body).hexdigest().encode())
        else:
            self.git(body)

    def git(self, body):
        path, _, query = self.path.partition("?")
        if "receive-pack" in self.path and not self.has_token():
            return self.say(401, b"", [("WWW-Authenticate", "Basic")])
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": os.getcwd(),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        answer = subprocess.check_output(["git", "http-backend"], input=body, env=variables)
        head, _, body = answer.partition(b"\r\n\r\n")
        return self.say(200, body, [line.split(": ", 1) for line in head.decode().splitlines()])

    def log_message(self, *_):
        pass


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(4096):
            self.request.sendall(data)


class Greeter(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.sendall(b"hello")


subprocess.run(["sh", "-ec", SET_UP, PACKAGE], check=True, capture_output=True)
deb = Path("debian/greeting.deb").read_bytes()
listing = f"Filename: greeting.deb\nSize: {len(deb)}\nSHA256: {hashlib.sha256(deb).hexdigest()}\n"
Path("debian/Packages").write_text(PACKAGE + listing)
with zipfile.ZipFile("simple/greeting/greeting-1-py3-none-any.whl", "w") as wheel:
    wheel.writestr("greeting.py", "print('from pip')")
    wheel.writestr(
        "greeting-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1"
    )
    wheel.writestr("greeting-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
    wheel.writestr("greeting-1.dist-info/RECORD", "")

ThreadingHTTPServer.handle_error = lambda *_: None
servers = [ThreadingHTTPServer(("127.0.0.1", 0), it) for it in (Site, Site, Echo, Greeter)]
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("site.pem", "site.key")
secure = servers[1]
secure.socket = context.wrap_socket(secure.socket, server_side=True, do_handshake_on_connect=False)
for server in servers:
    threading.Thread(target=server.serve_forever, daemon=True).start()
print(*(server.server_port for server in servers), flush=True)
sys.stdin.read()
