"""What a task's function is given: the task, its files, and its line to the worker."""

from __future__ import annotations

import math
import os
import queue
import sys
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from . import _json
from ._errors import Cancelled, Error, InvalidError, NotFoundError
from ._task import Fields, TaskFields


class Dependency(Fields):
    """A task that the running one depends on."""

    def __init__(self, fields: Mapping[str, Any], inputs: Path) -> None:
        super().__init__(fields)
        self._inputs = inputs

    @property
    def input(self) -> str:
        """What it was asked."""
        return str(self["input"])

    @property
    def result(self) -> Any:
        """Its whole result. None if it was skipped."""
        return self["result"]

    @property
    def outputs(self) -> dict[str, Path]:
        """A local copy of each of its outputs, by its path in the queue."""
        return {path: self._inputs / path for path in self["outputs"]}


class RunningTask(TaskFields):
    """One attempt at a task. It and its files are good until the function returns."""

    def __init__(
        self, message: Mapping[str, Any], send: Callable[[bytes], None]
    ) -> None:
        super().__init__(message["task"])
        self.attempt: int = message["attempt"]
        """Which attempt this is, counted from 1."""
        self.agent: str = message["agent"]
        self.briefing: str = message["briefing"]
        """Text for a prompt: the last attempt's error, a person's note, and what the folder holds."""
        self.role: str = message["role"]
        """Text for a prompt: the agent's role and preferences."""
        self.resumed: Any = message["checkpoint"]
        """The state that an earlier attempt gave to `checkpoint`, or None."""
        self._message = message
        self._send = send
        self._process = os.getpid()
        self._written: dict[str, None] = {}
        self._cancelled = threading.Event()
        self._asking = threading.Lock()
        # Each reply, and then None for ever once the attempt has ended.
        self._replies: queue.SimpleQueue[Mapping[str, Any] | None] = queue.SimpleQueue()

    @property
    def folder(self) -> Path:
        """The attempt's own folder: a checkout for a task on code. It isn't the current folder."""
        return Path(self._message["folder"])

    @property
    def dependencies(self) -> dict[str, Dependency]:
        """The tasks that this one depends on, by id. In a flow, that is `RUN.STEP`."""
        return {it["id"]: Dependency(it, self._inputs) for it in self["dependencies"]}

    @property
    def attachments(self) -> dict[str, Path]:
        """A local copy of each file in the task's `inputs`, by its path in the queue."""
        return {path: self._inputs / path for path in self["inputs"]}

    @property
    def row(self) -> dict[str, Any] | None:
        """The cells of its row, if the task is one of a batch."""
        row = self.get("row")
        if not isinstance(row, dict):
            return None
        before = self.dependencies.get(row.get("follows", ""))
        cells = row.get("cells") if before is None else before.get("row")
        return dict(cells or {})

    @property
    def cancelled(self) -> bool:
        """Whether the function should stop.

        Its time or its budget is used up, its task was cancelled, edited or taken over, or the
        worker is stopping. A second later, the function is interrupted.
        """
        return self._cancelled.is_set()

    def raise_if_cancelled(self) -> None:
        if self.cancelled:
            raise Cancelled

    def sleep(self, seconds: float) -> None:
        """Like `time.sleep`, but raises `Cancelled` as soon as the function should stop."""
        asyncio = sys.modules.get("asyncio")
        if asyncio is not None and asyncio._get_running_loop() is not None:
            raise InvalidError(
                "`task.sleep` would stop every coroutine; use `await asyncio.sleep`"
            )
        self._cancelled.wait(seconds)
        self.raise_if_cancelled()

    def read_bytes(self, path: str) -> bytes:
        """An attachment, or an output of a dependency."""
        try:
            return _inside(self._inputs, path).read_bytes()
        except FileNotFoundError:
            raise NotFoundError(
                f"{path} is neither in the task's `inputs` nor an output of a dependency"
            ) from None

    def read_text(self, path: str) -> str:
        return self.read_bytes(path).decode("utf-8-sig")

    def write(self, path: str, content: str | bytes) -> None:
        """Writes an output, which lands in one commit with the result, or not at all."""
        self._check_process()
        if not isinstance(content, (str, bytes, bytearray, memoryview)):
            raise InvalidError(
                f"an output is text or bytes, not a {type(content).__name__}"
            )
        file = _inside(self.folder, path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        self._written[os.fspath(path)] = None

    def report_cost(
        self,
        usd: float | None = None,
        *,
        input_tokens: float | None = None,
        output_tokens: float | None = None,
        model: str | None = None,
    ) -> None:
        """Adds one paid call to the task's usage, however the attempt ends.

        If the budgets have nothing for another call, `cancelled` is true once this returns, so that
        the function can still return what it has paid for. One more report raises `Cancelled`.
        """
        was_cancelled = self.cancelled
        self._ask(
            type="usage",
            usd=None if usd is None else float(usd),
            input_tokens=_whole(input_tokens),
            output_tokens=_whole(output_tokens),
            model=model,
        )
        if was_cancelled:
            raise Cancelled

    def checkpoint(self, state: object) -> None:
        """Saves a JSON value of up to 32 MiB, which any later attempt finds as `resumed`."""
        self._ask(type="checkpoint", state=state)

    @property
    def _inputs(self) -> Path:
        return self.folder / str(self._message["inputs"])

    def _line(self, **fields: object) -> bytes:
        return _json.encode({"id": self._message["id"], **fields}) + b"\n"

    def _check_process(self) -> None:
        if os.getpid() != self._process:
            raise Error(
                "a child process can't reach the worker; return the value to the task's function"
            )

    def _ask(self, **fields: object) -> None:
        self._check_process()
        line = self._line(**fields)
        with self._asking:
            self._send(line)
            reply = self._replies.get()
            if reply is None:
                self._replies.put(None)
        if reply is not None and reply["error"] is not None:
            raise InvalidError(reply["error"])


def _whole(tokens: float | None) -> int | None:
    """An estimate, or a count that pandas has made a float, as a whole number."""
    return None if tokens is None or math.isnan(tokens) else math.ceil(tokens)


def _inside(folder: Path, path: str) -> Path:
    """Joins a path that a task's text may have chosen."""
    file = folder / path
    if not file.resolve().is_relative_to(folder.resolve()):
        raise InvalidError(f"{path} leads out of the task's folder")
    return file
