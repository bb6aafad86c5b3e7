"""Allow-lists and secrets, against a server on this machine's loopback."""

import asyncio
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import staybox


@pytest.fixture
def server(tmp_path):
    (tmp_path / "note").write_text("served")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield f"host.docker.internal:{site.server_port}"
        site.shutdown()


def test_a_result_says_what_was_blocked(server):
    with staybox.Sandbox("listed", allow=[server]) as box:
        reached = box.run(f"curl -s {server}/note")
        assert (reached.stdout, reached.blocked) == ("served", [])
        with pytest.raises(staybox.CommandFailedError, match=r"add 'a\.test' to allow") as failure:
            box.run("curl -s https://a.test", check=True)
        assert [(it.host, it.port) for it in failure.value.output.blocked] == [("a.test", 443)]
        assert [it.outcome for it in box.network().connections] == ["blocked", "allowed"]
    assert staybox.Manager("listed").network().suggested == ["a.test", server]

    assert not staybox.Manager("listed", allow=["a.test"]).update()
    assert staybox.Manager("listed").network().allow == ["a.test"]


def test_an_ephemeral_sandbox_gets_only_a_placeholder(monkeypatch):
    async def look():
        async with staybox.AsyncSandbox(ephemeral=True, secrets=["TOKEN@a.test,b.test"]) as box:
            return (await box.run("printenv TOKEN")).stdout, await box.network()

    monkeypatch.setenv("TOKEN", "real")
    value, network = asyncio.run(look())
    assert value == "staybox-secret-TOKEN-placeholder\n"
    assert (network.secrets, network.running) == (["TOKEN@a.test", "TOKEN@b.test"], True)
