"""Files and ports."""

import errno
import socket
import time

import pytest
from support import PATIENCE

import staybox

ECHO_SERVER = """
import socket
server = socket.create_server(("127.0.0.1", 7000))
print("listening", flush=True)
while True:
    with server.accept()[0] as peer:
        peer.sendall(peer.makefile("rb").read().upper())
"""


def test_a_file_goes_there_and_back(box):
    box.write_file("deep/note.txt", "é\r\n")
    assert box.read_text("deep/note.txt") == "é\r\n"
    assert box.read_bytes("/workspace/deep/note.txt") == b"\xc3\xa9\r\n"
    box.run(r"ln -s note.txt deep/link; chmod 640 deep/note.txt; touch deep/$'\377'")
    note = box.stat("deep/link")
    assert (note.kind, note.size, note.mode) == ("file", 4, 0o640)
    assert abs(note.modified - time.time()) < 3600
    assert box.stat("deep/link", follow_symlinks=False).link_target == "note.txt"
    entries = [(it.name, it.kind) for it in box.list_directory("deep")]
    assert entries == [("link", "symlink"), ("note.txt", "file"), ("\udcff", "file")]
    box.remove_file("deep/\udcff")
    assert len(box.list_directory("deep")) == 2
    box.remove_tree("deep")
    assert box.run("test -e deep").exit_code == 1


def test_a_file_streams_both_ways(box):
    piece = bytes(range(256)) * 1024
    with box.create_file("large") as file:
        for _ in range(8):
            file.write(piece)
    with box.open_file("large") as file:
        assert b"".join(file) == piece * 8
    with box.open_file("large", offset=257, length=3) as file:
        assert list(file) == [b"\1\2\3"]
    with pytest.raises(staybox.ClosedError):
        file.read()


def test_a_block_that_raises_leaves_the_old_file(box):
    def write_half():
        with box.create_file("kept") as file:
            file.write("new")
            raise KeyError

    box.write_file("kept", "old")
    with pytest.raises(KeyError):
        write_half()
    assert box.read_text("kept") == "old"


@pytest.mark.parametrize(
    ("path", "kind", "number"),
    [
        ("/missing", FileNotFoundError, errno.ENOENT),
        ("/etc", IsADirectoryError, errno.EISDIR),
        ("/etc/passwd/x", NotADirectoryError, errno.ENOTDIR),
        ("/etc/shadow", PermissionError, errno.EACCES),
    ],
)
def test_file_errors_are_the_built_in_ones(box, path, kind, number):
    with staybox.Sandbox("shared", command_user="agent") as plain, pytest.raises(kind) as caught:
        plain.read_bytes(path)
    assert isinstance(caught.value, staybox.Error)
    assert caught.value.errno == number
    assert path in str(caught.value)


def test_a_tree_is_copied_both_ways(box, tmp_path):
    (tmp_path / "in/sub").mkdir(parents=True)
    (tmp_path / "in/sub/file").write_text("hello")
    assert box.copy_in(tmp_path / "in", "tree") == staybox.Copied(files=1, bytes=5, skipped=0)
    box.copy_out("tree", tmp_path / "out")
    assert (tmp_path / "out/sub/file").read_text() == "hello"


def test_a_server_is_reached_directly_and_through_a_port(box):
    with pytest.raises(ConnectionRefusedError):
        box.connect(7000)
    with box.spawn(["python3", "-c", ECHO_SERVER]) as server:
        server.read()
        with box.connect(7000) as connection:
            connection.write("direct")
            with pytest.raises(TimeoutError):
                connection.read(timeout=0.05)
            connection.write_eof()
            assert b"".join(iter(connection.read, b"")) == b"DIRECT"
        with box.forward(7000) as port, socket.create_connection(port.address, PATIENCE) as peer:
            peer.sendall(b"forwarded")
            peer.shutdown(socket.SHUT_WR)
            assert peer.makefile("rb").read() == b"FORWARDED"
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(port.address)


def test_a_file_gets_the_mode_that_is_given_and_else_keeps_its_own(box: staybox.Sandbox) -> None:
    box.write_file("bin/tool", "#!/bin/sh\necho ran", mode=0o777)
    assert (box.run(["bin/tool"]).stdout, box.stat("bin/tool").mode) == ("ran\n", 0o777)
    box.write_file("bin/tool", "secret", mode=0o600)
    box.write_file("bin/tool", "newer")
    with pytest.raises(staybox.InvalidInputError, match="0o7777"):
        box.write_file("bin/tool", "lost", mode=0o100644)
    assert (box.read_text("bin/tool"), box.stat("bin/tool").mode) == ("newer", 0o600)


def test_a_call_can_have_another_users_rights(box):
    agent = box.as_user("agent")
    box.write_file("/tmp/roots", "private", mode=0o600)
    with pytest.raises(PermissionError):
        agent.read_text("/tmp/roots")
    agent.write_file("/tmp/agents", "")
    assert (box.stat("/tmp/agents").uid, agent.run("id -un").stdout) == (1000, "agent\n")
    assert agent.as_user(None).read_text("/tmp/roots") == "private"
