"""Threads, signals, forks, exit, imports, and the command that the package installs."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import PATIENCE, STAYBOX, Tree, eventually, exists, program, run

import staybox


def test_threads_share_a_handle_and_wait_without_the_gil(box):
    # Each command ends only once all of them have started.
    script = "touch met/$0; until set -- met/*; (($# == 8)); do sleep 0.02; done; echo $0"
    box.run("mkdir met")
    with ThreadPoolExecutor(8) as pool:
        outs = pool.map(lambda n: box.run(["bash", "-c", script, n], timeout=PATIENCE), "01234567")
        assert "".join(out.stdout.strip() for out in outs) == "01234567"


def test_closing_ends_another_threads_call(box):
    tree, own = Tree(), staybox.Sandbox("shared")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(own.run, tree.script)
        tree.wait_until_started(box.id)
        own.close()
        assert isinstance(running.exception(PATIENCE), staybox.ClosedError)
    tree.wait_until_gone(box.id)


@pytest.mark.parametrize("call", ["box.run(script)", "asyncio.run(box.as_async().run(script))"])
def test_ctrl_c_kills_the_command_and_spares_the_handle(box, call):
    tree = Tree()
    source = f"""
        import asyncio, staybox
        box, script = staybox.Sandbox("shared"), sys.argv[1]
        try:
            {call}
        except KeyboardInterrupt:
            say(box.run("echo alive").stdout)
            hear()
    """
    with program(source, tree.script) as python:
        tree.wait_until_started(box.id)
        python.process.send_signal(signal.SIGINT)
        assert python.hear() == "alive\n"
        tree.wait_until_gone(box.id)


def test_a_forked_child_uses_a_persistent_handle(box):
    source = """
        import multiprocessing, staybox, threading
        box = staybox.Sandbox("shared")
        def work(n):
            return box.run(["echo", str(n)])
        def keep_busy():
            while True:
                box.run("true")
        threading.Thread(target=keep_busy, daemon=True).start()
        with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
            say([int(out.stdout) for out in [*pool.map(work, range(6), 1), work(6)]])
    """
    with program(source) as python:
        assert python.hear() == list(range(7))
        assert python.wait() == 0


def test_a_forked_child_leaves_its_parents_sandbox_alone():
    source = """
        import staybox
        with staybox.Sandbox(ephemeral=True) as box, box.spawn("cat", pipe_stdin=True) as cat:
            before = box.id
            if os.fork() == 0:
                try:
                    box.run("true")
                except staybox.ClosedError as error:
                    say(str(error))
                own = staybox.Sandbox(ephemeral=True)
                say([own.id, own.run("echo own").stdout])
                sys.exit()
            os.wait()
            cat.write("still here")
            say([cat.read().text, box.run("true").exit_code, box.id == before])
    """
    with program(source) as python:
        assert "forked" in python.hear()
        own, said = python.hear()
        assert python.hear() == ["still here", 0, True]
        assert (said, exists(own), python.wait()) == ("own\n", False, 0)


def test_a_forked_child_does_not_keep_its_dead_parents_sandbox():
    source = """
        import staybox
        box = staybox.Sandbox(ephemeral=True)
        container = box.id
        if os.fork() == 0:
            say(container)
            say(hear())
        else:
            signal.pause()
    """
    with program(source) as python:
        container = python.hear()
        python.process.kill()
        eventually(lambda: not exists(container))
        python.tell("the child lives")
        assert python.hear() == "the child lives"


def test_exit_waits_for_teardown_whatever_daemon_threads_do():
    source = """
        import asyncio, staybox, threading
        box = staybox.Sandbox(ephemeral=True)
        def keep_busy():
            while True:
                box.run("true")
        blocked = lambda: box.run("sleep 600")
        in_a_loop = lambda: asyncio.run(box.as_async().run("sleep 600"))
        for target in (keep_busy, blocked, in_a_loop):
            threading.Thread(target=target, daemon=True).start()
        while box.run("pgrep -cx sleep").stdout != "2\\n":
            pass
        say(box.id)
    """
    with program(source, stderr=subprocess.PIPE) as python:
        container = python.hear()
        assert (python.wait(), python.process.stderr.read()) == (0, "")
        assert not exists(container)


def test_the_blocking_api_imports_nothing_slow(box):
    source = "import staybox, sys; staybox.Sandbox('shared').run('true'); print(*sys.modules)"
    baseline = run(sys.executable, "-c", "import sys; print(*sys.modules)").split()
    imported = set(run(sys.executable, "-c", source).split()) - set(baseline)
    assert "staybox._native" in imported
    assert not imported & {"asyncio", "dataclasses", "inspect", "json", "logging", "pathlib"}


def test_the_command_passes_on_its_status_and_ctrl_c(box):
    assert run(STAYBOX, "--version") == f"staybox {staybox.__version__}\n"
    tree = Tree()
    argv = [STAYBOX, "run", "--task", "shared", "-n", "-c"]
    assert subprocess.run([*argv, "exit 9"]).returncode == 9
    with subprocess.Popen(
        [*argv, tree.script], preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as command:
        tree.wait_until_started(box.id)
        command.send_signal(signal.SIGINT)
        assert command.wait(PATIENCE) != 0
    tree.wait_until_gone(box.id)
