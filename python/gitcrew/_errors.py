"""What the package raises, and what a task's function may raise."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._task import Task


class Error(Exception):
    """The base of every error that gitcrew reports. The message says what to do next."""


class InvalidError(Error, ValueError):
    """The request has a mistake, or the queue's rules don't allow it. Nothing was changed."""


class NotFoundError(InvalidError):
    """There is no such task, run or file."""


class IdTakenError(InvalidError):
    """A new task's or run's id is in use."""


class NoQueueError(Error):
    """No repository is named, or it holds no queue."""


class RemoteError(Error):
    """The remote can't be reached, or refused the push."""


class UnconfirmedError(Error):
    """The connection was lost in mid-push, so the change may have landed."""


class WorkerDiedError(Error):
    """The worker's process was killed, or crashed."""


class NotCompletedError(Error):
    """A wait ended before everything had completed, as when a task needs a person."""

    def __init__(self, message: str, tasks: Sequence[Task] = ()) -> None:
        super().__init__(message)
        self.tasks = list(tasks)
        """All that were waited for, as they were when the wait ended."""


class TaskFailedError(NotCompletedError):
    """A task that was waited for has failed for good, or was cancelled."""


class WaitTimeoutError(NotCompletedError, TimeoutError):
    """The wait's `timeout` ran out. The tasks go on."""


class PermanentFailure(Exception):
    """Raise this in a task's function to fail the task at once, whatever attempts it has left."""


class NotNow(Exception):
    """Raise this in a task's function for trouble that is no fault of the task, such as an outage.

    The task is given back with no attempt spent, and the worker pauses.
    """


class Cancelled(BaseException):
    """Raised in a task's function that has to stop. `except Exception` doesn't catch it."""


BY_KIND: dict[str, type[Error]] = {
    "invalid": InvalidError,
    "not_found": NotFoundError,
    "id_taken": IdTakenError,
    "no_queue": NoQueueError,
    "remote": RemoteError,
    "unconfirmed": UnconfirmedError,
    "not_completed": NotCompletedError,
    "timeout": WaitTimeoutError,
}
"""The class for each `kind` of `--json-errors`."""
