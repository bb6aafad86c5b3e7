"""Commands, sessions and jobs."""

import math
import pickle
from pathlib import PurePosixPath

import pytest
from support import PATIENCE, Tree

import staybox


def test_text_is_a_script(box):
    out = box.run("echo out; echo err >&2; exit 3")
    assert repr(out) == "Output(exit_code=3, stdout='out\\n', stderr='err\\n')"
    assert (out.timed_out, out.signal) == (False, None)
    assert pickle.loads(pickle.dumps(out)) == out


def test_a_list_is_exact_arguments(box):
    assert box.run(["echo", "$HOME; 'x'", PurePosixPath("/a b")]).stdout == "$HOME; 'x' /a b\n"
    assert box.run(["no-such-program"]).exit_code == 127


def test_bytes_pass_exactly(box):
    data = bytes(range(256)) * 4096
    assert box.run("cat", stdin=data).stdout_bytes == data
    assert box.run("cat", stdin=bytearray(b"a\xffb")).stdout == "a\ufffdb"


def test_options_reach_the_command(box):
    script = 'echo "$(pwd) $(id -un) $GREETING" >&2'
    out = box.run(script, cwd="/etc", user="agent", env={"GREETING": "hi"}, merge_stderr=True)
    assert out.stdout == "/etc agent hi\n"
    assert box.run("stty size <&1", terminal=(11, 77)).stdout == "11 77\r\n"


def test_collected_output_keeps_its_head_and_tail(box):
    out = box.run("printf abcdefghij", output_limit=4)
    assert (out.stdout_bytes, out.stdout_dropped) == (b"abij", 6)
    assert out.stdout == "ab\n[6 bytes dropped]\nij"


def test_a_timeout_kills_the_tree_and_is_no_error(box):
    tree = Tree()
    runs = (box.run(tree.announced, timeout=seconds) for seconds in (0.5, 5, 30))
    out = next(it for it in runs if "grown" in it.stdout)
    assert (out.timed_out, out.exit_code) == (True, 124)
    tree.wait_until_gone(box.id)


def test_infinity_lifts_the_configured_timeout(box):
    with staybox.Sandbox("shared", timeout=0.05) as hasty:
        assert hasty.run("sleep 60").timed_out
        assert not hasty.run("sleep 0.3", timeout=math.inf).timed_out


@pytest.mark.parametrize(
    ("command", "options", "error"),
    [
        ([], {}, ValueError),
        ("a\0b", {}, ValueError),
        (b"true", {}, TypeError),
        (None, {}, TypeError),
        (["echo", 1], {}, TypeError),
        ("true", {"timeout": -1}, ValueError),
        ("true", {"timeout": math.nan}, ValueError),
        ("true", {"timeuot": None}, TypeError),
        ("true", {"pipe_stdin": True}, TypeError),
        ("true", {"env": ["A=1"]}, TypeError),
        ("true", {"stdin": 5}, TypeError),
        ("true", {"cwd": "/missing"}, FileNotFoundError),
    ],
)
def test_bad_arguments_raise_the_fitting_error(box, command, options, error):
    with pytest.raises(error):
        box.run(command, **options)


def test_a_session_keeps_directory_and_exports(box):
    assert box.run("cd /etc; export KEPT=yes", session="work").cwd == "/etc"
    with staybox.Sandbox("shared") as other:
        assert other.run('echo "$PWD $KEPT"', session="work").stdout == "/etc yes\n"
    assert box.run('echo "$PWD $KEPT"').stdout == "/workspace \n"


def test_output_streams_while_the_command_runs(box):
    script = r"printf '\303'; read -r; printf '\251'; read -r; printf rest >&2; cat; exit 4"
    with box.spawn(script, pipe_stdin=True) as child:
        assert child.read() == staybox.Chunk(stream="stdout", data=b"\xc3", text="")
        with pytest.raises(staybox.WaitTimeoutError):
            child.read(timeout=0.05)
        child.write("\n")
        assert next(child).text == "é"
        child.write(b"\ntail")
        with pytest.raises(staybox.WaitTimeoutError):
            child.wait(timeout=0.05)
        child.close_stdin()
        out = child.wait()
        assert (out.exit_code, out.stdout, out.stderr) == (4, "tail", "rest")
        assert child.wait() == out


def test_a_child_can_be_signalled(box):
    with box.spawn("trap 'exit 7' INT; echo ready; while :; do sleep 0.05; done") as child:
        child.read()
        child.interrupt()
        assert child.wait().exit_code == 7
    with box.spawn(["sleep", "600"]) as child:
        child.terminate()
        assert child.wait().signal == 15


def test_a_shell_on_a_terminal_can_be_resized(box):
    with box.spawn(terminal=(24, 80)) as shell:
        shell.resize(31, 99)
        shell.write("stty size; exit\n")
        assert "31 99" in "".join(chunk.text for chunk in shell)


@pytest.mark.parametrize("ending", [staybox.Child.close, staybox.Child.kill, None])
def test_closing_killing_or_dropping_a_child_ends_its_tree(box, ending):
    tree = Tree()
    child = box.spawn(tree.script)
    tree.wait_until_started(box.id)
    if ending:
        ending(child)
    else:
        del child
    tree.wait_until_gone(box.id)


def test_a_job_outlives_its_handle(box):
    with staybox.Sandbox("shared") as starter:
        number = starter.start_job("echo one; cat; exit 5", pipe_stdin=True).id
    job = box.job(number)
    assert job.wait(0.05).state == "running"
    job.write("two\n")
    job.close_stdin()
    with job.follow() as log:
        assert "".join(part.text for part in log) == "one\ntwo\n"
    status = job.wait(PATIENCE)
    assert (status.state, status.exit_code) == ("exited", 5)
    assert vars(status).keys() == staybox.JobStatus.__annotations__.keys()
    assert status in box.jobs()
    assert job.logs(tail=1).text == "two\n"
    part = job.logs(offset=1, limit=2)
    assert (part.data, part.next_offset) == (b"ne", 3)


def test_killing_a_job_ends_its_tree(box):
    tree = Tree()
    job = box.start_job(tree.script)
    tree.wait_until_started(box.id)
    assert job.status().exit_code is None
    assert job.kill().state == "killed"
    tree.wait_until_gone(box.id)
    with pytest.raises(staybox.NotFoundError):
        box.job(10**6).status()


def test_check_raises_with_the_whole_output(box: staybox.Sandbox) -> None:
    assert box.run("echo fine", check=True).stdout == "fine\n"
    with pytest.raises(staybox.CommandFailedError) as failed:
        box.run(r"echo out; printf 'why\n\033[2J' >&2; exit 3", check=True)
    assert str(failed.value) == "the command exited with status 3\n  why\n  \\x1b[2J"
    assert pickle.loads(pickle.dumps(failed.value)).output.stdout == "out\n"
    with pytest.raises(staybox.CommandFailedError, match="timed out"):
        box.run("sleep 1000", timeout=0.1, check=True)
