"""A task, as it was when it was read."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ._errors import Error, InvalidError, NotCompletedError, TaskFailedError

if TYPE_CHECKING:
    from ._binary import Binary


class Fields(Mapping[str, Any]):
    """An object that the binary printed. `thing["name"]` gives any of its fields."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        self._fields = dict(fields)

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        shown = [name for name in ("id", "state") if name in self._fields]
        listed = ", ".join(f"{name}={self._fields[name]!r}" for name in shown)
        return f"{type(self).__name__}({listed})"

    @property
    def id(self) -> str:
        return str(self._fields["id"])


class TaskFields(Fields):
    """What a task asks for."""

    @property
    def type(self) -> str | None:
        """In lower case."""
        return self._text("type")

    @property
    def title(self) -> str | None:
        return self._text("title")

    @property
    def group(self) -> str | None:
        return self._text("group")

    @property
    def input(self) -> Any:
        """Text, or whatever JSON value the task was given."""
        return self.get("input")

    @property
    def outputs(self) -> list[str]:
        """The paths of the files that the task must produce."""
        paths = self.get("outputs") or ()
        return [paths] if isinstance(paths, str) else list(paths)

    def _text(self, name: str) -> str | None:
        value = self.get(name)
        return None if value is None else str(value)


class Task(TaskFields):
    """A task with the fields of `gitcrew show --json`. It doesn't change: ask the queue again for news."""

    def __init__(self, fields: Mapping[str, Any], binary: Binary) -> None:
        super().__init__(fields)
        self._binary = binary
        self._is_whole = not self.get("result_file")

    def __getitem__(self, name: str) -> Any:
        if name == "result" and not self._is_whole:
            file = self._fields["result_file"]
            shown = self._binary.run("show", [self.id], {"result": True}).ok()
            whole = shown.stdout.decode().removesuffix("\n")
            self._fields[name] = json.loads(whole) if file.endswith(".json") else whole
            self._is_whole = True
        return super().__getitem__(name)

    @property
    def state(self) -> str:
        """pending, assigned, waiting, suspended, completed, failed, cancelled or skipped."""
        return str(self["state"])

    @property
    def result(self) -> Any:
        """The whole result, however long: text, or a JSON value. None if there is none."""
        return self.get("result")

    @property
    def attempts(self) -> list[dict[str, Any]]:
        """The attempts that have ended, each with its `outcome` and any `error`."""
        return list(self.get("attempts") or ())

    @property
    def error(self) -> str | None:
        """Why the last attempt failed, if it did."""
        return self.attempts[-1].get("error") if self.attempts else None

    @property
    def why(self) -> str | None:
        """For people: why the task isn't running, or how it ended."""
        return self._text("why")

    @property
    def step(self) -> str | None:
        """Its step's id, if it was read from a run."""
        return self._text("step")

    def read_bytes(self, path: str) -> bytes:
        """One of the task's outputs, as the task wrote it."""
        return self._binary.run("show", [self.id], {"output": path}).ok().stdout

    def read_text(self, path: str) -> str:
        return self.read_bytes(path).decode()


TaskId = str | int | Fields
TaskIds = TaskId | Iterable[TaskId]


def id_of(task: TaskId) -> str:
    if not isinstance(task, (str, int, Fields)):
        raise InvalidError(f"expected a task or its id, not a {type(task).__name__}")
    return task.id if isinstance(task, Fields) else str(task)


def ids_of(tasks: TaskIds) -> list[str]:
    if isinstance(tasks, (str, int, Fields)):
        return [id_of(tasks)]
    return [id_of(task) for task in tasks]


def unfinished(error: Error, tasks: Sequence[Task]) -> Error:
    """The error of a wait, with its tasks, and as a `TaskFailedError` if one of them has failed."""
    if not isinstance(error, NotCompletedError):
        return error
    has_failed = any(task.state in ("failed", "cancelled") for task in tasks)
    if has_failed and type(error) is NotCompletedError:
        return TaskFailedError(str(error), tasks)
    return type(error)(str(error), tasks)
