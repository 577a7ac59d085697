"""Runs flows, and steers their runs."""

from __future__ import annotations

import builtins
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from . import _json
from ._binary import Binary, StrPath, as_stdin
from ._errors import NotCompletedError
from ._task import Fields, Task, unfinished

Flow = StrPath | Mapping[str, Any]
"""The name of a flow or a pattern in the queue, a local file, or a dict with a file's keys."""


class Run(Fields):
    """One run of a flow, as it was when it was last read. Each method brings it up to date."""

    def __init__(self, fields: Mapping[str, Any], binary: Binary) -> None:
        super().__init__(fields)
        self._binary = binary

    @property
    def state(self) -> str:
        """draft, active, running, completed, failed or cancelled."""
        return str(self["state"])

    @property
    def progress(self) -> tuple[int, int]:
        """How many steps have completed, and how many there are."""
        return self["progress"]["completed"], self["progress"]["total"]

    @property
    def steps(self) -> dict[str, Task]:
        """Each step's task, by the step's id."""
        if "steps" not in self:
            self.refresh()
        return {step["step"]: Task(step, self._binary) for step in self["steps"]}

    def refresh(self) -> Run:
        return self._do("show")

    def start(self) -> Run:
        """Publishes the steps of a draft as tasks."""
        return self._do("start")

    def ready(self) -> list[Task]:
        """The steps that can be worked on now."""
        steps = self._binary.json("flow ready", self.id)
        return [Task(step, self._binary) for step in steps]

    def advance(
        self,
        step: str | Task,
        result: object = None,
        *,
        outputs: Mapping[str, str | bytes] | None = None,
        error: str | None = None,
    ) -> Run:
        """With no worker, gives a ready step its result and the content of its outputs, or fails it."""
        with tempfile.TemporaryDirectory(prefix="gitcrew-") as folder:
            named = []
            for number, (path, content) in enumerate((outputs or {}).items()):
                file = Path(folder, str(number))
                file.write_bytes(
                    content.encode() if isinstance(content, str) else content
                )
                named.append(f"{path}={file}")
            return self._do(
                "advance",
                step,
                result=None if result is None and error is not None else "-",
                stdin=as_stdin("" if result is None else _json.text(result)),
                output=named,
                error=error,
            )

    def cancel(self, step: str | Task | None = None) -> Run:
        """Cancels the run, or one step of it."""
        return self._do("cancel", step)

    def retry(self, step: str | Task | None = None, *, note: str | None = None) -> Run:
        """Gives failed and cancelled steps one more attempt."""
        return self._do("retry", step, note=note)

    def wait(self, *, timeout: float | None = None, check: bool = True) -> Run:
        """Waits for the run's end, also while a step waits for a person. `timeout` is in seconds.

        Unless the run has completed or `check` is false, this raises a `NotCompletedError`.
        """
        flags = {"json": True, "wait": True}
        try:
            ran = self._binary.run("flow show", [self.id], flags, timeout=timeout)
            self._fields = ran.json() or ran.ok().json()
            reasons = [
                f"{name} is {step.state}" + (f": {step.why}" if step.why else "")
                for name, step in self.steps.items()
                if step.state not in ("completed", "skipped")
            ]
            error = ran.error and NotCompletedError(
                "\n".join([f"{self.id} is {self.state}", *reasons[:20]])
            )
        except NotCompletedError as timed_out:
            self.refresh()
            error = timed_out
        if error and check:
            raise unfinished(error, list(self.steps.values()))
        return self

    def _do(self, verb: str, step: str | Task | None = None, **flags: Any) -> Run:
        if isinstance(step, Task):
            step = step.step or step.id
        steps = [] if step is None else [step]
        self._fields = self._binary.json(f"flow {verb}", self.id, *steps, **flags)
        return self


class Flows:
    """`Queue.flows`."""

    def __init__(self, binary: Binary) -> None:
        self._binary = binary

    def run(
        self,
        flow: Flow,
        parameters: Mapping[str, object] | None = None,
        *,
        id: str | None = None,
    ) -> Run:
        """Creates a run and starts it."""
        return self._new("run", flow, parameters or {}, id)

    def create(
        self,
        flow: Flow,
        parameters: Mapping[str, object] | None = None,
        *,
        id: str | None = None,
    ) -> Run:
        """Creates a run as a draft, which `Run.start` starts."""
        return self._new("create", flow, parameters or {}, id)

    def get(self, id: str) -> Run:
        return Run(self._binary.json("flow show", id), self._binary)

    def list(
        self,
        *,
        state: str | Sequence[str] | None = None,
        flow: str | None = None,
        limit: int | None = None,
    ) -> builtins.list[Run]:
        """The runs, newest first."""
        runs = self._binary.json("flow list", state=state, flow=flow, limit=limit)
        return [Run(run, self._binary) for run in runs]

    def templates(self) -> builtins.list[dict[str, Any]]:
        """The flows that are stored in the queue."""
        return [*self._binary.json("flow templates")]

    def _new(
        self, verb: str, flow: Flow, parameters: Mapping[str, object], id: str | None
    ) -> Run:
        name, definition = "-", b""
        if isinstance(flow, Mapping):
            definition = _json.encode({"name": "flow", **flow})
        elif isinstance(flow, os.PathLike):
            name = os.path.abspath(flow)
        else:
            # A bare word names a flow in the queue.
            is_file = ("." in flow or "/" in flow) and os.path.isfile(flow)
            name = self._binary.path(flow) if is_file else flow
        values = [f"{key}={_json.text(value)}" for key, value in parameters.items()]
        run = self._binary.json(
            f"flow {verb}", name, stdin=definition, set=values, id=id
        )
        return Run(run, self._binary)
