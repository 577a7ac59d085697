"""Runs no-op activities on a Temporal server: `rate|chain PORT ACTIVITIES RUNS`.

Prints a JSON array with an array for each run: its activities a second, or the time at
which each activity of its chain ran.
"""

import asyncio
import json
import sys
import time
import uuid
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

SLOTS = 256
POLLERS = 16
# A workflow's updates take one lock, so the backlog is spread over several.
WORKFLOWS = 10
WARM_UP_ACTIVITIES = 20


@activity.defn
async def nothing() -> float:
    return time.monotonic()


async def step() -> float:
    return await workflow.execute_activity(
        nothing, start_to_close_timeout=timedelta(minutes=5)
    )


@workflow.defn
class Fan:
    @workflow.run
    async def run(self, count: int) -> list[float]:
        return await asyncio.gather(*(step() for _ in range(count)))


@workflow.defn
class Chain:
    @workflow.run
    async def run(self, count: int) -> list[float]:
        return [await step() for _ in range(count)]


def worker(client: Client, queue: str, *, decides: bool, acts: bool) -> Worker:
    return Worker(
        client,
        task_queue=queue,
        workflows=[Fan, Chain] if decides else [],
        activities=[nothing] if acts else [],
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_concurrent_activities=SLOTS,
        max_concurrent_activity_task_polls=POLLERS,
    )


async def rate(client: Client, count: int) -> list[float]:
    """As for gitcrew, the clock starts once the whole backlog is scheduled."""
    queue, share = uuid.uuid4().hex, count // WORKFLOWS
    async with worker(client, queue, decides=True, acts=False):
        handles = [
            await client.start_workflow(
                Fan.run, share, id=f"{queue}-{number}", task_queue=queue
            )
            for number in range(WORKFLOWS)
        ]
        for handle in handles:
            while (
                len((await handle.describe()).raw_description.pending_activities)
                < share
            ):
                await asyncio.sleep(0.05)
        began = time.monotonic()
        async with worker(client, queue, decides=False, acts=True):
            results = await asyncio.gather(*(handle.result() for handle in handles))
            seconds = time.monotonic() - began
    if sum(map(len, results)) != count:
        raise RuntimeError("some activities didn't run")
    return [count / seconds]


async def chain(client: Client, count: int) -> list[float]:
    queue = uuid.uuid4().hex
    async with worker(client, queue, decides=True, acts=True):
        return await client.execute_workflow(
            Chain.run, count, id=queue, task_queue=queue
        )


async def connect(port: int) -> Client:
    """Retries, since the server accepts connections shortly before it can serve them."""
    deadline = time.monotonic() + 60
    while True:
        try:
            client = await Client.connect(f"127.0.0.1:{port}")
            await client.count_workflows()
            return client
        except (RuntimeError, RPCError):
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(0.2)


async def main(mode: str, port: int, count: int, runs: int) -> None:
    measure = {"rate": rate, "chain": chain}[mode]
    client = await connect(port)
    await measure(client, WARM_UP_ACTIVITIES)
    print(json.dumps([await measure(client, count) for _ in range(runs)]))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], *map(int, sys.argv[2:])))
