"""A git repository as a work queue for AI agents.

This package drives the `gitcrew` binary, which makes every decision. `Queue` adds, steers and
reads tasks, and `Worker` runs your functions on them.
"""

from ._errors import (
    Cancelled,
    Error,
    IdTakenError,
    InvalidError,
    NoQueueError,
    NotCompletedError,
    NotFoundError,
    NotNow,
    PermanentFailure,
    RemoteError,
    TaskFailedError,
    UnconfirmedError,
    WaitTimeoutError,
    WorkerDiedError,
)
from ._flows import Flows, Run
from ._memory import Memory
from ._queue import Queue
from ._running import Dependency, RunningTask
from ._task import Task
from ._worker import Worker

__all__ = [
    "Cancelled",
    "Dependency",
    "Error",
    "Flows",
    "IdTakenError",
    "InvalidError",
    "Memory",
    "NoQueueError",
    "NotCompletedError",
    "NotFoundError",
    "NotNow",
    "PermanentFailure",
    "Queue",
    "RemoteError",
    "Run",
    "RunningTask",
    "Task",
    "TaskFailedError",
    "UnconfirmedError",
    "WaitTimeoutError",
    "Worker",
    "WorkerDiedError",
]
