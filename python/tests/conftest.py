"""Every test gets a queue on a real bare repository, and sees none of the user's settings."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import gitcrew
import pytest

PATIENCE_SECONDS = 60


@pytest.fixture
def queue(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("GITCREW_", "GIT_")) and name != "GITCREW_BIN":
            monkeypatch.delenv(name)
    settings = tmp_path / "gitconfig"
    settings.write_text("[user]\nname = Tester\nemail = tester@example.invalid\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GITCREW_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("GITCREW_REPO", str(tmp_path / "hub.git"))
    monkeypatch.chdir(tmp_path)
    return gitcrew.Queue.init(tmp_path / "hub.git")


@pytest.fixture
def worker(queue):
    worker = gitcrew.Worker(queue, agent="py", slots=4)
    yield worker
    worker.stop(now=True)
    worker.join()


@pytest.fixture
def program(queue):
    """Starts a Python program in a session of its own, as a shell starts a job."""
    started = []

    def start(source):
        Path("program.py").write_text(textwrap.dedent(source))
        process = subprocess.Popen(
            [sys.executable, "program.py"],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        # So that no test waits for ever for the program to say something.
        deadline = threading.Timer(2 * PATIENCE_SECONDS, process.kill)
        deadline.start()
        started.append((process, deadline))
        return process

    # Tests that a script runs with `&` ignore SIGINT, and the program would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield start
    signal.signal(signal.SIGINT, before)
    for process, deadline in started:
        deadline.cancel()
        process.kill()
        process.wait()


def until(look):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := look()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


def outcomes(task):
    return [attempt["outcome"] for attempt in task.attempts]


def git(*words):
    ran = subprocess.run(["git", *words], check=True, capture_output=True, text=True)
    return ran.stdout


def push(files):
    """Adds files to the queue with plain git."""
    git("clone", "--quiet", "hub.git", "clone")
    for name, content in files.items():
        file = Path("clone", name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    git("-C", "clone", "add", ".")
    git("-C", "clone", "commit", "--quiet", "--message", "Add files")
    git("-C", "clone", "push", "--quiet")
