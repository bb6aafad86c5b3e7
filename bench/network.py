"""The row about the embedded engine's default network.

It is measured in a network namespace with no way out, where a public address is on the loopback.
"""

import json
import os
import socket
import sys
import tempfile
import threading
from functools import partial

from measure import Row, Samples, interleave, median, output

PUBLIC = "11.0.0.1"
BLOCK, BLOCKS = 16 << 20, 64


def download() -> list[Row]:
    samples = json.loads(output("unshare", "--net", sys.executable, __file__))
    return [rate("the embedded engine's default network", samples)]


def rate(way: str, samples: Samples) -> Row:
    ours, host = (BLOCK * BLOCKS / median(samples[name]) / 1e6 for name in ("staybox", "host"))
    return Row(
        f"`curl` of 1 GiB, through {way}",
        f"{ours:.0f} MB/s",
        f"host's loopback {host:.0f} MB/s",
        f"{ours / host:.0%} of the host's rate",
        "25%",
        ours >= host / 4,
    )


def serve(listener: socket.socket) -> None:
    """By `sendfile`, so that the server is not what holds the host back."""
    with open(os.memfd_create("block"), "w+b", buffering=0) as block:
        block.write(os.urandom(BLOCK))
        while True:
            with listener.accept()[0] as client:
                client.recv(4096)
                client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (BLOCK * BLOCKS))
                for _ in range(BLOCKS):
                    block.seek(0)
                    client.sendfile(block)


def _measure() -> Samples:
    output("ip", "link", "set", "lo", "up")
    output("ip", "address", "add", PUBLIC, "dev", "lo")
    threading.Thread(target=serve, args=[socket.create_server((PUBLIC, 80))], daemon=True).start()
    curl = ("curl", "--silent", "--output", os.devnull, "--write-out", "%{time_total}", PUBLIC)
    with tempfile.TemporaryDirectory() as home:
        # With the `host` image, both sides run the same curl.
        run = partial(
            output,
            STAYBOX_HOME=home,
            STAYBOX_ENGINE="embedded",
            STAYBOX_IMAGE="host",
            no_proxy=PUBLIC,
            NO_PROXY=PUBLIC,
        )
        contenders = {
            "staybox": lambda: float(run("staybox", "run", "--", *curl)),
            "host": lambda: float(run(*curl)),
        }
        try:
            return interleave(11, contenders)
        finally:
            run("staybox", "rm", "--purge")


if __name__ == "__main__":
    print(json.dumps(_measure()))
