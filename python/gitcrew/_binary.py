"""Finds the binary, and runs its commands."""

from __future__ import annotations

import datetime
import errno
import functools
import json
import logging
import os
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

from ._errors import BY_KIND, Error, InvalidError, WaitTimeoutError

log = logging.getLogger("gitcrew")

Span = float | str | datetime.timedelta
"""Seconds, or text such as "5m"."""
StrPath = str | os.PathLike[str]

_BAD_USAGE = 2
# An exception for a thread is raised only once the thread runs Python again.
_WAKE_SECONDS = 0.5


def find() -> str:
    """`$GITCREW_BIN`, else the binary that was installed with this package, else the PATH's."""
    named = os.environ.get("GITCREW_BIN")
    found = shutil.which(named) if named else _installed() or shutil.which("gitcrew")
    if found is None:
        raise Error(
            f"GITCREW_BIN is {named}, which is no program"
            if named
            else "there is no gitcrew binary; install the wheel, or set GITCREW_BIN"
        )
    return os.path.abspath(found)


@functools.cache
def _installed() -> str | None:
    packages = Path(__file__).parent.parent
    # `pip install --target` puts it here, and doesn't correct its record.
    places = [packages / "bin" / "gitcrew"]
    for record in packages.glob("gitcrew-*.dist-info/RECORD"):
        for line in record.read_text(encoding="utf-8").splitlines():
            path = line.rsplit(",", 2)[0].strip('"')
            if path.endswith("bin/gitcrew"):
                places.append(packages / path)
    return next((str(place) for place in places if place.is_file()), None)


class Ran(NamedTuple):
    stdout: bytes
    error: Error | None

    def json(self) -> Any:
        return json.loads(self.stdout) if self.stdout.strip() else None

    def ok(self) -> Ran:
        if self.error is not None:
            raise self.error
        return self


class Stderr:
    """Reads what the binary says: logs its progress and warnings, and keeps its error."""

    def __init__(self) -> None:
        self._error: Error | None = None
        self._last: list[str] = []

    def take(self, raw: bytes) -> None:
        line = raw.decode(errors="replace").rstrip()
        if line.startswith('{"error":') and line.endswith('"}'):
            record = json.loads(line)
            self._error = BY_KIND.get(record["kind"], Error)(record["error"])
            return
        self._last = [*self._last[-9:], line]
        before, is_warning, after = line.partition("warning: ")
        if is_warning:
            log.warning("%s%s", before, after)
        elif line:
            log.info("%s", line)

    def error(self, status: int) -> Error | None:
        if status == 0 or self._error is not None:
            return self._error
        said = "\n".join(self._last).strip()
        if status == _BAD_USAGE:
            # The parser's advice on usage is for people at a shell.
            return InvalidError(said.split("\n\n")[0].removeprefix("error: "))
        return Error(said or f"gitcrew exited with {status}")


class Binary:
    """The binary, bound to one queue. A later change of folder or of `GITCREW_REPO` has no effect."""

    def __init__(self, repo: StrPath | None, branch: str | None) -> None:
        self.folder = os.getcwd()
        if repo is not None and not os.fspath(repo).strip():
            raise InvalidError("`repo` is empty; leave it out to use the usual queue")
        # These are variables and not flags, since `ps` would show a token in the URL.
        self._variables = {
            "GITCREW_REPO": os.environ.get("GITCREW_REPO", "")
            if repo is None
            else os.path.expanduser(repo),
            "GITCREW_BRANCH": branch or os.environ.get("GITCREW_BRANCH", ""),
        }

    def path(self, path: StrPath) -> str:
        """`path` as the binary needs it, which runs in the folder where the queue was opened."""
        path = os.path.expanduser(path)
        return path if os.getcwd() == self.folder else os.path.abspath(path)

    def start(
        self,
        command: str,
        arguments: Iterable[object],
        flags: Mapping[str, object],
        stdin: IO[bytes] | int,
        is_detached: bool,
    ) -> subprocess.Popen[bytes]:
        """Every value is one argument, and none can be taken for a flag."""
        words = [find(), *command.split(), "--json-errors", *_flags(flags)]
        variables = {**os.environ, **self._variables}
        variables.pop("CLICOLOR_FORCE", None)
        try:
            return subprocess.Popen(
                [*words, "--", *map(_word, arguments)],
                cwd=self.folder,
                env=variables,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=is_detached,
            )
        except ValueError as error:
            raise InvalidError(f"an argument can't be used: {error}") from None
        except OSError as error:
            if error.errno == errno.E2BIG:
                raise InvalidError(
                    f"the arguments of `{command}` are too long for this system; "
                    "give fewer ids, or put a long value in a task's input"
                ) from None
            raise Error(f"can't start {words[0]}: {error}") from None

    def run(
        self,
        command: str,
        arguments: Iterable[object] = (),
        flags: Mapping[str, object] | None = None,
        stdin: bytes = b"",
        timeout: float | None = None,
    ) -> Ran:
        # Ctrl-C raises only in the main thread, and mustn't break the commands of other threads.
        is_detached = threading.current_thread() is not threading.main_thread()
        with tempfile.TemporaryFile() as file:
            file.write(stdin)
            file.seek(0)
            process = self.start(command, arguments, flags or {}, file, is_detached)
        with process:
            try:
                stdout, said = _output(process, timeout)
            except BaseException:
                process.terminate()
                raise
        stderr = Stderr()
        for line in said.splitlines():
            stderr.take(line)
        return Ran(stdout, stderr.error(process.returncode))

    def json(
        self, command: str, /, *arguments: object, stdin: bytes = b"", **flags: object
    ) -> Any:
        """What the command prints with `--json`."""
        return self.run(command, arguments, {"json": True, **flags}, stdin).ok().json()


def as_stdin(text: str) -> bytes:
    """For an argument of `-`, from which the binary takes one final line ending."""
    try:
        return text.encode() + b"\r\n"
    except UnicodeEncodeError as error:
        raise InvalidError(f"the text isn't valid Unicode: {error}") from None


def _output(
    process: subprocess.Popen[bytes], timeout: float | None
) -> tuple[bytes, bytes]:
    began = time.monotonic()
    while True:
        try:
            return process.communicate(timeout=_WAKE_SECONDS)
        except subprocess.TimeoutExpired:
            if timeout is not None and time.monotonic() - began >= timeout:
                raise WaitTimeoutError("the time ran out") from None


def _flags(flags: Mapping[str, object]) -> list[str]:
    words = []
    for name, given in flags.items():
        flag = "--" + name.replace("_", "-")
        for value in given if isinstance(given, (list, tuple, set)) else [given]:
            if value is True:
                words.append(flag)
            elif value is not None and value is not False:
                words.append(f"{flag}={_word(value)}")
    return words


def _word(value: object) -> str:
    if isinstance(value, datetime.timedelta):
        return f"{value.total_seconds():f}s"
    if isinstance(value, datetime.datetime):
        return value.astimezone().isoformat()
    return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)
