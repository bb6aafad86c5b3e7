"""The rows about allow-lists and secrets.

They are measured in the network namespace of the benchmark's Docker, which has no way out. Its
containers and our gateways reach one set of servers there, by one name.
"""

import json
import os
import resource
import socket
import ssl
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path

import network
from measure import Row, interleave, median, output, spawn, spread

NAME = "host.docker.internal"
REQUESTS, CONNECTIONS = 200, 1000
#: Opens connections to an echo server, and uses each so many times before it closes any.
HOLD = f"""
import resource, socket, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (2 * {CONNECTIONS},) * 2)
held = [socket.create_connection(("{NAME}", int(sys.argv[1]))) for _ in range({CONNECTIONS})]
for _ in range(int(sys.argv[2])):
    for it in held: it.sendall(bytes(8192))
    for it in held: it.recv(8192, socket.MSG_WAITALL)
"""


def rules() -> list[Row]:
    rig = Path(os.environ["DOCKER_HOST"].removeprefix("unix://")).parent
    enter = ("nsenter", "--net", "--target", (rig / "pid").read_text().strip())
    return [Row(**row) for row in json.loads(output(*enter, sys.executable, __file__))]


def _listen(serve) -> int:
    listener = socket.create_server(("", 0), backlog=CONNECTIONS)
    threading.Thread(target=serve, args=[listener], daemon=True).start()
    return listener.getsockname()[1]


@contextmanager
def _sandbox(task: str, *flags: str) -> Iterator[partial[str]]:
    output("staybox", "up", "--task", task, *flags)
    where = [flag for flag in flags if flag.startswith("--engine")]
    try:
        yield partial(output, "staybox", "run", "--task", task, *where, "--")
    finally:
        output("staybox", "rm", "--force", "--purge", task, *where)


def _downloads() -> Iterator[Row]:
    port = _listen(network.serve)
    curl = ("curl", "--silent", "--fail", "--output", os.devnull, "--write-out", "%{time_total}")
    for engine, flags in [("Docker", []), ("the embedded engine", ["--engine=embedded"])]:
        with _sandbox("download", "--image=host", f"--allow={NAME}:{port}", *flags) as run:
            contenders = {
                "staybox": lambda run=run: float(run(*curl, f"{NAME}:{port}")),
                "host": lambda: float(output(*curl, f"127.0.0.1:{port}")),
            }
            yield network.rate(f"an allow-list on {engine}", interleave(5, contenders))


def _answer(context: ssl.SSLContext, listener: socket.socket) -> None:
    def answer(client: socket.socket) -> None:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with context.wrap_socket(client, server_side=True) as secure:
            secure.recv(4096)
            secure.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 1\r\n\r\n.")

    while True:
        threading.Thread(target=answer, args=[listener.accept()[0]]).start()


def _requests(work: Path) -> Iterator[Row]:
    certificate, key = work / "certificate.pem", work / "key.pem"
    make = f"""openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=bench -out {certificate} \
        -keyout {key} -addext subjectAltName=DNS:{NAME} -addext basicConstraints=CA:FALSE"""
    output("sh", "-c", f"{make} 2>/dev/null")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = f"{NAME}:{_listen(partial(_answer, context))}"
    os.environ.update(SSL_CERT_FILE=str(certificate), TOKEN="token")
    # Each sandbox trusts the image's authorities and one more, as one with a secret does.
    trust = f"echo '{certificate.read_text()}' >> /etc/ssl/certs/ca-certificates.crt"
    script = f"""TIMEFORMAT=%R; {{ time for _ in $(seq {REQUESTS}); do
        curl -sf -o /dev/null -H "Authorization: $TOKEN" https://{server} || exit; done; }} 2>&1"""
    with (
        _sandbox("plain") as plain,
        _sandbox("allow", f"--allow={server}") as allow,
        _sandbox("secret", f"--secret=TOKEN@{server}") as secret,
    ):
        plain("sh", "-c", trust)
        allow("sh", "-c", trust)
        runs = {"plain": plain, "an allow-list": allow, "a secret": secret}
        times = interleave(
            3,
            {name: lambda run=run: float(run("bash", "-c", script)) for name, run in runs.items()},
        )
        true = {
            it: partial(spawn, "staybox", "run", "--task", it, "true") for it in ("plain", "allow")
        }
        warm = interleave(100, true)
    for name, limit in [("an allow-list", 1.5), ("a secret", 2)]:
        work_done = f"{REQUESTS} HTTPS requests, a `curl` each, with {name}"
        yield _ratio(work_done, times[name], "Docker's network", times["plain"], limit)
    yield _ratio(
        "warm `run true`, with an allow-list", warm["allow"], "with none", warm["plain"], 1.5
    )


def _ratio(work: str, ours: list[float], peer: str, theirs: list[float], limit: float) -> Row:
    ratio = median(ours) / median(theirs)
    others, result = f"{peer} {spread(theirs)}", f"{ratio:.2f} × the time"
    return Row(work, spread(ours), others, result, f"≤ {limit:g} ×", ratio <= limit)


def _echo(listener: socket.socket) -> None:
    def echo(client: socket.socket) -> None:
        with client:
            while data := client.recv(8192):
                client.sendall(data)

    while True:
        threading.Thread(target=echo, args=[listener.accept()[0]], daemon=True).start()


def _gateway_peak() -> float:
    """The most MiB that the only gateway has had resident."""
    (path,) = Path(os.environ["STAYBOX_HOME"]).glob("state/*/*/gateway.sock")
    os.chdir(path.parent)
    with socket.socket(socket.AF_UNIX) as control:
        control.connect(path.name)
        credentials = control.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    status = Path(f"/proc/{int.from_bytes(credentials[:4], sys.byteorder)}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def _connections() -> Row:
    port = _listen(_echo)
    with _sandbox("many", f"--allow={NAME}:{port}") as run:
        peaks = []
        for rounds in (5, 50):
            run("python", "-c", HOLD, str(port), str(rounds))
            peaks.append(_gateway_peak())
    return Row(
        f"the gateway's memory with {CONNECTIONS:,} connections at once, after 800 MB",
        f"{peaks[1]:.1f} MiB",
        f"after 80 MB {peaks[0]:.1f} MiB",
        f"{peaks[1] / peaks[0]:.2f} × for ten times the data",
        "≤ 1.25 ×",
        peaks[1] <= 1.25 * peaks[0],
    )


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    os.environ.update(no_proxy="*", NO_PROXY="*")
    with tempfile.TemporaryDirectory() as folder:
        rows = [*_downloads(), *_requests(Path(folder)), _connections()]
    print(json.dumps([asdict(row) for row in rows]))
