"""Opens a task's container with one Python library. Run as a script, it times one open and one
command in a new process, after the imports."""

import logging
import os
import sys
import time
from collections.abc import Callable

IMAGE = os.environ["STAYBOX_IMAGE"]

Run = Callable[[], object]
Open = Callable[[str], Run]


def _check(status: int) -> None:
    if status != 0:
        raise RuntimeError(f"the command failed with status {status}")


def import_staybox() -> Open:
    import staybox

    def open_task(task: str) -> Run:
        box = staybox.Sandbox(task=task)
        return lambda: _check(box.run("true").exit_code)

    return open_task


def import_docker() -> Open:
    import docker

    def open_task(task: str) -> Run:
        containers, name = docker.from_env().containers, f"sdk-{task}"
        try:
            container = containers.get(name)
        except docker.errors.NotFound:
            volumes = [f"{name}:/workspace"]
            container = containers.run(
                IMAGE, "sleep infinity", name=name, volumes=volumes, detach=True
            )
        return lambda: _check(container.exec_run(["bash", "-c", "true"]).exit_code)

    return open_task


def import_hermes() -> Open:
    from tools.environments.docker import DockerEnvironment

    logging.disable(logging.WARNING)

    def open_task(task: str) -> Run:
        environment = DockerEnvironment(image=IMAGE, task_id=task, persistent_filesystem=True)
        return lambda: _check(environment.execute("true")["returncode"])

    return open_task


LIBRARIES = {"staybox": import_staybox, "Docker SDK": import_docker, "Hermes": import_hermes}

if __name__ == "__main__":
    opener = LIBRARIES[sys.argv[1]]()
    began = time.perf_counter()
    run = opener(sys.argv[2])
    run()
    print(time.perf_counter() - began)
