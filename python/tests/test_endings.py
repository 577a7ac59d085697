"""Signals, and the death of either process in mid-task."""

import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import gitcrew
import pytest
from conftest import PATIENCE_SECONDS, outcomes, until

# Each task says that it has begun, and ends once the file `go` exists.
PROGRAM = """
import multiprocessing, os, time, gitcrew
from pathlib import Path

worker = gitcrew.Worker(gitcrew.Queue(), agent="py")

@worker.task("job")
def job(task):
    if task.input == "quick":
        return "quick"
    if task.input == "fork":
        child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[120])
        child.start()
        Path("child").write_text(str(child.pid))
    task.write("results/early.txt", "early")
    Path("pid").write_text(str(worker._session._process.pid))
    Path("pid").rename("begun")
    while not Path("go").exists():
        time.sleep(0.01)
    return {"paid": True}

worker.run()
print("went on")
"""


def begin(queue, program, text="slow"):
    """Returns the program and its worker's process id, with one task done and one under way."""
    queue.add(id="done", type="job", input="quick")
    queue.add(id="a", type="job", input=text, after="done")
    process = program(PROGRAM)
    until(Path("begun").exists)
    return process, int(Path("begun").read_text())


def has_ended(pid):
    ps = ["ps", "-o", "stat=", "-p", str(pid)]
    state = subprocess.run(ps, capture_output=True, text=True, check=False).stdout
    return state.strip()[:1] in ("", "Z")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_first_signal_lets_the_task_finish(queue, program, number):
    process, worker = begin(queue, program)
    os.killpg(process.pid, number)
    assert "stopping" in process.stderr.readline()
    Path("go").touch()
    assert process.communicate(timeout=PATIENCE_SECONDS) == ("", "")
    assert process.returncode == 128 + number
    assert queue.get("a").result == {"paid": True}
    assert has_ended(worker)


def test_the_second_signal_gives_the_task_back(queue, program):
    process, _ = begin(queue, program)
    os.killpg(process.pid, signal.SIGINT)
    process.stderr.readline()
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(PATIENCE_SECONDS) == 130
    assert (queue.get("a").state, queue.get("a").attempts) == ("pending", [])


@pytest.mark.parametrize("text", ["slow", "fork"])
def test_killing_python_ends_the_worker_and_frees_the_task(queue, program, text):
    process, worker = begin(queue, program, text)
    process.kill()
    until(lambda: has_ended(worker))
    if text == "fork":
        child = int(Path("child").read_text())
        os.kill(child, signal.SIGTERM)
        until(lambda: has_ended(child))
    assert outcomes(queue.get("done")) == ["completed"]
    assert (queue.get("a").state, outcomes(queue.get("a"))) == (
        "pending",
        ["interrupted"],
    )

    again = gitcrew.Worker(queue, "py")
    again.task("job")(lambda task: "again")
    again.run(drain=True)
    assert [task.result for task in queue.wait_all(["done", "a"])] == ["quick", "again"]
    assert queue.command("verify")["ok"]


def test_killing_the_worker_ends_python_and_loses_no_result(queue, program):
    process, worker = begin(queue, program)
    os.kill(worker, signal.SIGKILL)
    assert "has died" in process.stderr.readline()
    Path("go").touch()
    said = process.communicate(timeout=PATIENCE_SECONDS)[1]
    assert process.returncode == 1
    assert "WorkerDiedError" in said and "the result of a was delivered" in said
    task = queue.get("a")
    assert (task.result, outcomes(task)) == ({"paid": True}, ["completed"])
    assert task.read_text("results/early.txt") == "early"
    assert queue.command("verify")["ok"]


def test_a_result_is_kept_if_the_worker_dies_while_the_remote_is_away(queue, program):
    process, worker = begin(queue, program)
    os.kill(worker, signal.SIGKILL)
    process.stderr.readline()
    Path("hub.git").rename("away.git")
    Path("go").touch()
    said = process.communicate(timeout=PATIENCE_SECONDS)[1]
    Path("away.git").rename("hub.git")
    command = re.search("`gitcrew (complete .*)` tries again", said).group(1)
    flags = dict(word[2:].split("=", 1) for word in shlex.split(command)[1:])
    queue.command("complete", **flags)
    assert queue.get("a").result == {"paid": True}


def test_python_ends_with_its_worker_even_if_a_function_never_returns(queue, program):
    process, worker = begin(queue, program)
    os.kill(worker, signal.SIGKILL)
    assert process.wait(PATIENCE_SECONDS) == 1


def test_a_background_worker_finishes_its_task_when_the_program_ends(queue, program):
    queue.add(id="a", type="job", input="x")
    process = program("""
        import threading, time, gitcrew
        worker, begun = gitcrew.Worker(gitcrew.Queue(), "py"), threading.Event()
        worker.task("job")(lambda task: begun.set() or time.sleep(1) or "done")
        worker.start()
        begun.wait()
    """)
    assert process.communicate(timeout=PATIENCE_SECONDS) == ("", "")
    assert queue.get("a").result == "done"
