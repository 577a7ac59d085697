"""Runs agent.py inside the sandbox, and carries its connections to the worker's gateway.

It decides nothing. It tells the worker what happens, as lines of JSON on stdout, and reads the
input and then the gateway's bytes from stdin. So the sandbox needs no network and no key.
"""

from __future__ import annotations

import base64
import contextlib
import itertools
import json
import mimetypes
import os
import resource
import runpy
import site
import socket
import subprocess
import sys
import tempfile
import threading
from typing import Any

MEMORY_BYTES = 512 << 20
FILE_BYTES = 16 << 20
TELLING = threading.Lock()
CONNECTIONS: dict[int, socket.socket] = {}


def tell(kind: str, value: object) -> None:
    with TELLING:
        print(json.dumps({kind: value}), flush=True)


def forward(kind: str, descriptor: int) -> None:
    while chunk := os.read(descriptor, 16384):
        tell(kind, base64.b64encode(chunk).decode())


def carry_out(number: int) -> None:
    with contextlib.suppress(OSError):
        while chunk := CONNECTIONS[number].recv(16384):
            tell("sent", [number, base64.b64encode(chunk).decode()])
    tell("sent", [number, ""])


def carry_in() -> None:
    for line in sys.stdin.buffer:
        number, chunk = json.loads(line)
        with contextlib.suppress(OSError):
            if chunk:
                CONNECTIONS[number].sendall(base64.b64decode(chunk))
            else:
                CONNECTIONS[number].shutdown(socket.SHUT_WR)


def accept(server: socket.socket) -> None:
    for number in itertools.count():
        CONNECTIONS[number] = server.accept()[0]
        threading.Thread(target=carry_out, args=(number,), daemon=True).start()


def supervise() -> None:
    given, token = json.loads(sys.stdin.buffer.readline())
    server = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=accept, args=(server,), daemon=True).start()
    threading.Thread(target=carry_in, daemon=True).start()
    env = {
        **os.environ,
        "HOME": os.getcwd(),
        "TMPDIR": os.getcwd(),
        "no_proxy": "127.0.0.1",
        "OPENAI_BASE_URL": f"http://127.0.0.1:{server.getsockname()[1]}/v1",
        "OPENAI_MODEL": "model",
        "OPENAI_API_KEY": token,
    }
    pipes = {kind: os.pipe() for kind in ("stdout", "stderr", "trespass")}
    alarm = pipes["trespass"][1]
    with tempfile.TemporaryFile(dir=".") as stdin:
        stdin.write(given.encode())
        stdin.seek(0)
        child = subprocess.Popen(
            # With -S, nothing but the standard library can be imported.
            [sys.executable, "-I", "-S", "-B", "-u", __file__, str(alarm)],
            stdin=stdin,
            stdout=pipes["stdout"][1],
            stderr=pipes["stderr"][1],
            pass_fds=[alarm],
            env=env,
        )
    readers = []
    for kind, (ours, theirs) in pipes.items():
        os.close(theirs)
        readers.append(threading.Thread(target=forward, args=(kind, ours)))
        readers[-1].start()
    for reader in readers:
        reader.join()
    tell("exit", child.wait())
    # A thread is still reading stdin, and Python would wait for it.
    os._exit(0)


def become_agent(alarm: int) -> None:
    """Runs agent.py. The sandbox protects files; the audit hook only reports attempts on them."""
    system = [sys.base_prefix, "/usr", "/dev", "/etc/localtime", "/etc/os-release"]
    roots = [os.getcwd(), *sys.path, *system, *mimetypes.knownfiles]
    allowed = tuple(os.path.realpath(root) + "/" for root in roots)

    def watch(event: str, args: tuple[Any, ...]) -> None:
        is_reading = event in ("open", "os.listdir", "os.scandir")
        if is_reading and isinstance(args[0], (str, bytes, os.PathLike)):
            path = os.path.realpath(os.fsdecode(args[0]))
            if not (path + "/").startswith(allowed):
                os.write(alarm, os.fsencode(path))
                raise PermissionError(f"{path} is outside the working folder")

    for limit, most in (
        (resource.RLIMIT_DATA, MEMORY_BYTES),
        (resource.RLIMIT_FSIZE, FILE_BYTES),
        (resource.RLIMIT_CORE, 0),
    ):
        # This fails only where a lower limit is in force, or the system has no such limit.
        with contextlib.suppress(ValueError):
            resource.setrlimit(limit, (most, most))
    site.setquit()
    sys.addaudithook(watch)
    sys.argv = ["agent.py"]
    runpy.run_path("agent.py", run_name="__main__")


if __name__ == "__main__":
    if sys.argv[1:]:
        become_agent(int(sys.argv[1]))
    else:
        supervise()
