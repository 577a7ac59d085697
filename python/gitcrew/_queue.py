"""Adds, reads, waits for and steers tasks."""

from __future__ import annotations

import builtins
import datetime
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from . import _json
from ._binary import Binary, Span, StrPath, as_stdin
from ._errors import InvalidError, NotCompletedError
from ._flows import Flows
from ._memory import Memory
from ._task import Task, TaskId, TaskIds, id_of, ids_of, unfinished

Tasks = builtins.list[Task]
Object = dict[str, Any]
Objects = builtins.list[Object]
States = str | Sequence[str]


class Queue:
    """A queue in a git repository. Any thread may use it.

    Each method runs one `gitcrew` command, and returns once the remote has accepted the change.
    """

    def __init__(self, repo: StrPath | None = None, branch: str | None = None) -> None:
        """With no `repo`, the queue is `$GITCREW_REPO`, or else the current checkout's remote."""
        self._binary = Binary(repo, branch)
        self.flows = Flows(self._binary)
        self.memory = Memory(self._binary)

    @classmethod
    def init(
        cls,
        repo: StrPath,
        branch: str | None = None,
        *,
        team: str | None = None,
        game: str | None = None,
    ) -> Queue:
        """Starts a queue at a URL or a path, unless there is one. `team` is "studio" or "company"."""
        queue = cls(repo, branch)
        queue._binary.json("init", team=team, game=game)
        return queue

    def command(self, command: str, /, *arguments: object, **flags: Any) -> Any:
        """Runs any command with `--json`, as in `command("usage", by="model")`."""
        return self._binary.json(command, *arguments, **flags)

    # Adding

    def add(self, title: str | None = None, /, **fields: Any) -> Task:
        """Adds one task. The keywords are the fields of its file, and `after` serves for `depends_on`."""
        titled = {} if title is None else {"title": title}
        return self.add_many([{**titled, **_keywords(fields)}])[0]

    def add_many(self, tasks: Iterable[Mapping[str, Any]], /, **fields: Any) -> Tasks:
        """Adds all of `tasks` in one commit, or none. `fields` are for each that doesn't set them."""
        shared = _keywords(fields)
        lines = _json.lines({**shared, **_named(task)} for task in tasks)
        if not lines:
            return []
        return self._tasks(self._binary.json("add", file="-", stdin=lines))

    def add_rows(
        self,
        rows: StrPath | Iterable[Mapping[str, Any]],
        /,
        *,
        group: str,
        append: bool = False,
        replace: bool = False,
        redo: bool = False,
        limit: int | None = None,
        dry_run: bool = False,
        **fields: Any,
    ) -> Object:
        """Adds a task for each row of dicts, a DataFrame, a table's file or a folder of documents.

        `input` is a template, in which `{{ NAME }}` is a column. Adding the rows again pays only
        for those that are new or edited. If the group has other rows, say `append` or `replace`.
        """
        if isinstance(rows, (str, os.PathLike)):
            each, lines = self._binary.path(rows), b""
        else:
            records = rows.to_dict("records") if hasattr(rows, "to_dict") else rows
            each, lines = "-", _json.lines(records)
            if isinstance(records, Mapping) or not lines:
                raise InvalidError(
                    "expected a DataFrame or a list of dicts, with at least one row"
                )
        added: Object = self._binary.json(
            "add",
            stdin=lines,
            each=each,
            group=group,
            append=append,
            replace=replace,
            redo=redo,
            limit=limit,
            dry_run=dry_run,
            set=_assignments(_keywords(fields)),
        )
        return added

    # Reading

    def get(self, task: TaskId) -> Task:
        return Task(self._binary.json("show", id_of(task)), self._binary)

    def list(self, *, group: str | None = None, state: States | None = None) -> Tasks:
        return self._tasks(self._binary.json("list", group=group, state=state))

    def rows(self, group: str) -> Objects:
        """A group as one table, with whole results. `pandas.DataFrame` takes it as it is."""
        return self._objects("export", group=group)

    def status(self, *, group: str | None = None) -> Object:
        """What is running, and why the rest isn't."""
        return self._object("status", group=group)

    def agents(self) -> Objects:
        return self._objects("agents")

    def computers(self, *, config: StrPath | None = None) -> Objects:
        """The agents' computers on this machine. For containers' addresses, give the worker's `config`."""
        return self._objects("computers", config=config and self._binary.path(config))

    def log(self, task: TaskId | None = None, *, limit: int = 50) -> Objects:
        """The history of the queue or of one task, newest first."""
        named = [] if task is None else [id_of(task)]
        return self._objects("log", *named, limit=limit)

    # Waiting

    def wait(
        self, task: TaskId, *, timeout: Span | None = None, check: bool = True
    ) -> Task:
        """Waits until the task has ended or needs a person.

        Unless it has completed or was skipped, this raises a `NotCompletedError`. With `check=False`
        it returns the task in whatever state.
        """
        found = self.wait_all([task], timeout=timeout, check=check)
        return found[0] if found else self.get(task)

    def wait_all(
        self,
        tasks: TaskIds | None = None,
        *,
        group: str | None = None,
        timeout: Span | None = None,
        check: bool = True,
    ) -> Tasks:
        """`wait` for these tasks, for a group or, with neither, for all that the queue has now."""
        ids = [] if tasks is None else ids_of(tasks)
        if tasks is not None and not ids:
            return []
        flags = {"json": True, "group": group, "timeout": timeout}
        ran = self._binary.run("wait", ids, flags)
        found = self._tasks(ran.json())
        # In the order in which they were given, so that they can be zipped with their inputs.
        places = {name: place for place, name in enumerate(ids)}
        found.sort(key=lambda task: places.get(task.id, len(ids)))
        if ran.error and (check or not isinstance(ran.error, NotCompletedError)):
            raise unfinished(ran.error, found)
        return found

    # Steering

    def cancel(
        self,
        tasks: TaskIds | None = None,
        *,
        group: str | None = None,
        state: States | None = None,
    ) -> Tasks:
        """Stops tasks, running or not."""
        return self._steer("cancel", tasks, group=group, state=state)

    def retry(
        self,
        tasks: TaskIds | None = None,
        *,
        group: str | None = None,
        state: States | None = None,
        note: str | None = None,
    ) -> Tasks:
        """Gives finished tasks one more attempt, which finds `note` in its briefing."""
        return self._steer("retry", tasks, group=group, state=state, note=note)

    def reset(
        self,
        tasks: TaskIds | None = None,
        *,
        group: str | None = None,
        state: States | None = None,
        downstream: bool = False,
    ) -> Tasks:
        """Starts tasks over, with no attempts or results. With `downstream`, their dependents too."""
        return self._steer(
            "reset", tasks, group=group, state=state, downstream=downstream
        )

    def release(
        self,
        tasks: TaskIds | None = None,
        *,
        group: str | None = None,
        state: States | None = None,
    ) -> Tasks:
        """Takes tasks back from their workers, with no attempt spent."""
        return self._steer("release", tasks, group=group, state=state)

    def remove(
        self,
        tasks: TaskIds | None = None,
        *,
        group: str | None = None,
        state: States | None = None,
    ) -> Tasks:
        """Deletes tasks that aren't running."""
        return self._steer("rm", tasks, group=group, state=state)

    def edit(self, tasks: TaskIds, /, **fields: Any) -> Tasks:
        """Changes fields of tasks. A value of None removes its field."""
        fields = _keywords(fields)
        flags: Object = {"unset": [key for key in fields if fields[key] is None]}
        # Text may be too long for an argument.
        if isinstance(fields.get("input"), str):
            flags.update(input="-", stdin=as_stdin(fields.pop("input")))
        return self._steer("edit", tasks, set=_assignments(fields), **flags)

    def approve(
        self, tasks: TaskIds | None = None, *, group: str | None = None
    ) -> Tasks:
        """Accepts results that wait for a person, or lets tasks start."""
        return self._steer("approve", tasks, group=group)

    def reject(self, task: TaskId, note: str, *, remember: bool = False) -> Task:
        """Sends a waiting result back. With `remember`, the note becomes a preference of its agent."""
        rejected = self._binary.json(
            "reject", id_of(task), "-", stdin=as_stdin(note), remember=remember
        )
        return self._tasks(rejected)[0]

    def answer(self, task: TaskId, text: str) -> Task:
        """Answers the question of a task that waits for a person."""
        answered = self._binary.json("answer", id_of(task), "-", stdin=as_stdin(text))
        return self._tasks(answered)[0]

    def pause(self, *, group: str | None = None) -> None:
        self._binary.json("pause", group=group)

    def resume(self, *, group: str | None = None) -> None:
        self._binary.json("resume", group=group)

    def budget(
        self,
        *,
        day: float | str | None = None,
        task: float | str | None = None,
        agent: str | None = None,
    ) -> Object:
        """Sets the dollars for a day or for a task, or "unlimited". Returns the budgets in force."""
        return self._object("budget", day=day, task=task, agent=agent)

    # The team

    def emit(
        self,
        source: str,
        kind: str,
        payload: object = None,
        *,
        priority: str | int | None = None,
        at: Span | datetime.datetime | None = None,
        id: str | None = None,
        dry_run: bool = False,
    ) -> Object:
        """Puts an event to every role, now or `at` a time. Returns whom it woke, and why."""
        return self._object(
            "emit",
            source,
            kind,
            payload=None if payload is None else "-",
            stdin=as_stdin(_json.text(payload)),
            priority=priority,
            at=f"{at:f}s" if isinstance(at, (int, float)) else at,
            id=id,
            dry_run=dry_run,
        )

    def emit_many(self, events: Iterable[Mapping[str, Any]]) -> Objects:
        """Emits events in one commit. Each has the keys that `emit` has as arguments."""
        lines = _json.lines(events)
        return self._objects("emit", file="-", stdin=lines) if lines else []

    def send(
        self,
        agent: str,
        text: str,
        *,
        priority: str | int = "normal",
        sender: str | None = None,
    ) -> Object:
        """Sends an agent a message, which becomes a task for it. It is from you, or from `sender`."""
        flags = {"priority": priority, "from": sender}
        return self._object("send", agent, "-", stdin=as_stdin(text), **flags)

    def inbox(self, agent: str) -> Object:
        return self._object("inbox", agent)

    def ask(
        self, text: str, *, agent: str | None = None, id: str | None = None
    ) -> Task:
        """Has the team's assistant plan a request and see it done. `wait` for the task's report."""
        asked = self._binary.json(
            "ask", "-", stdin=as_stdin(text), agent=agent, id=id, no_wait=True
        )
        return Task(asked, self._binary)

    def hire(
        self, need: str, *, priority: str | int = "high", timeout: Span | None = None
    ) -> Object:
        """Puts the inactive role of that name to work, or waits while a model writes a new role.

        That needs a running worker. Outside HR's working hours, it also needs `priority="critical"`.
        """
        flags = {"json": True, "priority": priority, "timeout": timeout}
        ran = self._binary.run("hire", ["-"], flags, stdin=as_stdin(need))
        if isinstance(ran.error, NotCompletedError):
            raise unfinished(ran.error, [self.get(ran.json()["task"])])
        if ran.error:
            raise ran.error
        return dict(ran.json())

    def dismiss(self, agent: str) -> Object:
        return self._object("dismiss", agent)

    def _steer(self, command: str, tasks: TaskIds | None, **flags: Any) -> Tasks:
        ids = [] if tasks is None else ids_of(tasks)
        # To the binary, no ids would mean every task that the other flags choose.
        if (tasks is not None and not ids) or flags.get("state") in ([], ()):
            return []
        return self._tasks(self._binary.json(command, *ids, **flags))

    def _tasks(self, printed: Any) -> Tasks:
        found = [printed] if isinstance(printed, dict) else printed or []
        return [Task(fields, self._binary) for fields in found]

    def _object(self, command: str, *arguments: object, **flags: Any) -> Object:
        return dict(self._binary.json(command, *arguments, **flags))

    def _objects(self, command: str, *arguments: object, **flags: Any) -> Objects:
        return [*self._binary.json(command, *arguments, **flags)]


def _named(task: Mapping[str, Any]) -> Object:
    """A copy of `task`, with the command line's `after` under its name in a task's file."""
    if not isinstance(task, Mapping):
        raise InvalidError(f"expected a dict for each task, not {task!r:.80}")
    if "after" in task and "depends_on" in task:
        raise InvalidError("`after` and `depends_on` mean the same; give one")
    return {("depends_on" if key == "after" else key): task[key] for key in task}


def _keywords(fields: Mapping[str, Any]) -> Object:
    """`_named`, for keywords, which may also be spelt as the other flags of `gitcrew add` are."""
    named = _named(fields)
    for flag, field in [("timeout", "timeout_seconds"), ("output", "outputs")]:
        if flag in named and field not in named:
            named[field] = named.pop(flag)
    return named


def _assignments(fields: Mapping[str, Any]) -> builtins.list[str]:
    return [
        f"{key}={_json.encode(value).decode()}"
        for key, value in fields.items()
        if value is not None
    ]
