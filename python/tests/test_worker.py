"""What a task's function is given, and what becomes of what it returns or raises."""

import asyncio
import dataclasses
import os
import signal
import threading
import time
from pathlib import Path

import gitcrew
import pytest
from conftest import git, outcomes, push, until


def test_results_keep_their_type_and_length_and_prints_are_no_result(queue, worker):
    @dataclasses.dataclass
    class Point:
        x: int

    long = "界\n" * 100_000
    values = ["3", 3, {"a": [1.5, None]}, long, [long], None, Point(1)]
    tasks = queue.add_many(({"input": n} for n in range(len(values))), type="Job")

    @worker.task("JOB")
    def job(task):
        print("noise")
        return values[task.input]

    worker.run(drain=True)
    results = [task.result for task in queue.wait_all(tasks)]
    assert results == [*values[:5], "", {"x": 1}]


def test_a_schema_takes_a_value_or_json_text(queue, worker):
    answers = {"value": {"n": 1}, "text": '{"n": 1}', "word": "yes", "wrong": []}
    for name in answers:
        schema = {"enum": ["yes", "no"]} if name == "word" else {"type": "object"}
        queue.add(id=name, type="job", input="x", schema=schema, max_retries=0)
    worker.task("job")(lambda task: answers[task.id])
    worker.run(drain=True)
    results = [task.result for task in queue.wait_all(answers, check=False)]
    assert results == [{"n": 1}, {"n": 1}, "yes", None]


def test_dependencies_attachments_and_outputs(queue, worker):
    push({"docs/brief.bin": b"\0\xff"})
    queue.add(id="a", type="first", input="x", outputs=["results/a.txt"])
    queue.add(id="b", type="second", input="y", after="a", inputs="docs/brief.bin")

    @worker.task("first")
    def first(task):
        task.write("results/a.txt", "file of a")
        return "long " * 20_000

    @worker.task("second")
    def second(task):
        earlier = task.dependencies["a"]
        task.write("results/undeclared.bin", task.read_bytes("docs/brief.bin"))
        with pytest.raises(gitcrew.InvalidError):
            task.write("../outside", "")
        text = earlier.outputs["results/a.txt"].read_text()
        return [len(earlier.result), text, list(task.attachments)]

    worker.run(drain=True)
    done = queue.wait("b")
    assert done.result == [100_000, "file of a", ["docs/brief.bin"]]
    assert done.read_bytes("results/undeclared.bin") == b"\0\xff"


def test_an_exception_is_a_failed_attempt_and_the_next_resumes(queue, worker):
    queue.add(id="a", type="job", input="x")

    @worker.task("job")
    def flaky(task):
        if task.resumed is None:
            task.checkpoint({"page": 7})
            task.report_cost(0.25, input_tokens=10, output_tokens=2, model="mine")
            raise KeyError("page")
        return [task.attempt, task.resumed, "KeyError" in task.briefing]

    worker.run(drain=True)
    task = queue.wait("a")
    assert task.result == [2, {"page": 7}, True]
    error = task.attempts[0]["error"]
    assert error.startswith("KeyError: 'page'\nTraceback") and "in flaky" in error
    assert (task["usage"]["usd"], task["usage"]["input_tokens"]) == (0.25, 10)


def test_failures_that_another_attempt_would_not_mend(queue, worker):
    @worker.task("refuse")
    def refuse(task):
        raise gitcrew.PermanentFailure("not in this shop")

    worker.task("odd")(lambda task: object())
    worker.task("broken")(lambda task: "\udc80")
    for kind in ["refuse", "odd", "broken"]:
        queue.add(id=kind, type=kind, input="x")
    worker.run(drain=True)
    assert [outcomes(task) for task in queue.list()] == [["failed"]] * 3
    assert queue.get("refuse").error == "not in this shop"
    assert "holds a object" in queue.get("odd").error


def test_not_now_spends_no_attempt(queue, worker):
    queue.add(id="a", type="job", input="x")

    @worker.task("job")
    def job(task):
        worker.stop()
        raise gitcrew.NotNow("the provider is down")

    worker.run()
    assert (queue.get("a").state, queue.get("a").attempts) == ("pending", [])


def test_secrets_reach_neither_results_nor_errors(queue, worker, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "sk-4f9a77c1d2")
    queue.add_many([{"id": "a"}, {"id": "b"}], type="job", input="x", max_retries=0)

    @worker.task("job")
    def leak(task):
        task.checkpoint("sk-4f9a77c1d2")
        if task.id == "a":
            raise ValueError("bad key sk-4f9a77c1d2")
        task.write("results/b.txt", "sk-4f9a77c1d2")
        return {"key": "sk-4f9a77c1d2"}

    worker.run(drain=True)
    assert queue.wait("b").result == {"key": "[redacted]"}
    assert "sk-4f9a77c1d2" not in git("--git-dir=hub.git", "log", "--patch", "main")


@pytest.mark.parametrize("is_async", [False, True])
def test_slots_run_at_once(queue, worker, is_async):
    queue.add_many([{}] * 12, type="job", input="x")
    running, counts, barrier = set(), [], threading.Barrier(4, timeout=30)

    def meet(task):
        running.add(task.id)
        barrier.wait()
        counts.append(len(running))
        barrier.wait()
        running.remove(task.id)

    async def meet_async(task):
        await asyncio.to_thread(meet, task)

    worker.task("job")(meet_async if is_async else meet)
    worker.run(drain=True)
    assert counts == [4] * 12


def test_a_function_sees_cancellation(queue, worker):
    queue.add(id="a", type="job", input="x")
    seen = threading.Event()

    @worker.task("job")
    def job(task):
        queue.cancel(task)
        until(lambda: task.cancelled)
        seen.set()

    worker.run(drain=True)
    assert seen.is_set()
    assert queue.get("a").state == "cancelled"


def test_a_timeout_interrupts_functions_that_ignore_it(queue, worker):
    stopped, never = set(), threading.Event()

    @worker.task("busy")
    def busy(task):
        try:
            while True:
                time.sleep(0.01)
        except gitcrew.Cancelled:
            stopped.add("busy")
            raise

    @worker.task("waiting")
    async def waiting(task):
        try:
            await asyncio.Event().wait()
        finally:
            stopped.add("waiting")

    @worker.task("stuck")
    def stuck(task):
        never.wait()
        stopped.add("went on")

    for kind in ["busy", "waiting", "stuck"]:
        queue.add(type=kind, input="x", timeout_seconds=1, max_retries=0)
    worker.run(drain=True)
    never.set()
    assert [outcomes(task) for task in queue.list()] == [["timed_out"]] * 3
    assert stopped == {"busy", "waiting"}


def test_a_budget_stops_a_loop_and_keeps_a_paid_result(queue, worker):
    calls = {"careful": 0, "careless": 0, "once": 0}
    for name in calls:
        queue.add(id=name, type="job", input="x", budget={"usd": 1})

    @worker.task("job")
    def spend(task):
        while True:
            if task.id == "careful":
                task.raise_if_cancelled()
            calls[task.id] += 1
            task.report_cost(2 if task.id == "once" else 0.25)
            if task.id == "once":
                return "paid for"

    worker.run(drain=True)
    assert calls == {"careful": 4, "careless": 5, "once": 1}
    assert queue.get("careless")["usage"]["usd"] == 1.25
    assert queue.wait("once").result == "paid for"


def test_the_days_budget_stops_the_worker(queue):
    queue.budget(day=1)
    queue.add_many([{}] * 20, type="job", input="x")
    worker = gitcrew.Worker(queue, "py")
    worker.task("job")(lambda task: task.report_cost(0.25))
    worker.run(drain=True)
    assert 4 <= len(queue.list(state="completed")) <= 5


def test_a_task_on_code_is_done_in_its_checkout(queue):
    git("init", "--quiet", "--initial-branch=main", "app")
    Path("app/a.txt").write_text("old")
    git("-C", "app", "add", ".")
    git("-C", "app", "commit", "--quiet", "--message", "Start")
    git("clone", "--quiet", "--bare", "app", "app.git")
    Path("worker.toml").write_text(f'[repos.app]\nurl = "{Path("app.git").absolute()}"')
    queue.add(id="a", type="job", input="x", code="app")
    worker = gitcrew.Worker(queue, "py", config="worker.toml")

    @worker.task("job")
    def edit(task):
        if task.resumed is None:
            task.write("a.txt", (task.folder / "a.txt").read_text() + " and private")
            task.checkpoint("edited")
            raise OSError("a hiccup")

    worker.run(drain=True)
    commit = queue.wait("a").attempts[-1]["code"]["commit"]
    assert git("--git-dir=app.git", "show", f"{commit}:a.txt") == "old and private"
    assert "and private" not in git("--git-dir=hub.git", "log", "--patch", "main")


def test_a_worker_in_the_background_and_a_gate(queue, worker):
    worker.task("job")(lambda task: task.get("retry_note", "first"))
    with worker:
        task = queue.add(type="job", input="x", approval=True)
        assert queue.wait(task, check=False).result == "first"
        queue.reject(task, "second")
        assert queue.wait(task, check=False).result == "second"
    assert queue.approve(task)[0].state == "completed"


def test_run_async_uses_the_callers_loop_and_finishes_when_cancelled(queue, worker):
    queue.add(id="a", type="job", input="x")

    async def main():
        began, go = asyncio.Event(), asyncio.Event()

        @worker.task("job")
        async def job(task):
            began.set()
            await go.wait()
            return "done"

        working = asyncio.create_task(worker.run_async())
        await began.wait()
        working.cancel()
        go.set()
        with pytest.raises(asyncio.CancelledError):
            await working

    asyncio.run(main())
    assert queue.get("a").result == "done"


def test_a_worker_with_no_function_takes_another_executor(queue):
    with gitcrew.Worker(queue, "sh", can="job", exec="tr a-z A-Z"):
        assert queue.wait(queue.add(type="job", input="quiet")).result == "QUIET"


def test_a_worker_that_cannot_start_says_why(queue):
    with pytest.raises(gitcrew.InvalidError, match="@worker.task"):
        gitcrew.Worker(queue, "py").run()
    for flags, words in [({"slots": 0}, "slots"), ({"exec": "cat"}, "a command")]:
        worker = gitcrew.Worker(queue, "py", **flags)
        worker.task("job")(print)
        with pytest.raises(gitcrew.InvalidError, match=words):
            worker.start()


def test_a_result_is_not_taken_from_a_subprocess_that_ctrl_c_cut_short(queue, program):
    ids = ["unchecked", "checked", "coroutine", "own-session"]
    queue.add_many([{"id": it, "type": it} for it in ids], input="x", max_retries=0)
    process = program("""
        import asyncio, subprocess, gitcrew
        worker = gitcrew.Worker(gitcrew.Queue(), agent="py", slots=4)

        def command(task):
            script = 'printf half; touch "$0"; until [ -e go ]; do sleep 0.1; done; printf rest'
            return ["sh", "-c", script, task.id]

        @worker.task("unchecked", "checked", "own-session")
        def run(task):
            ran = subprocess.run(
                command(task), stdout=-1, text=True, check=task.id == "checked",
                start_new_session=task.id == "own-session",
            )
            subprocess.run(["touch", task.id + ".ended"])
            return ran.stdout

        @worker.task("coroutine")
        async def run_async(task):
            child = await asyncio.create_subprocess_exec(*command(task), stdout=-1)
            return (await child.communicate())[0].decode()

        worker.run()
    """)
    until(lambda: all(Path(it).exists() for it in ids))
    os.killpg(process.pid, signal.SIGINT)
    until(Path("unchecked.ended").exists)
    Path("go").touch()
    assert process.wait() == 130
    ends = [(queue.get(it).state, queue.get(it).result) for it in ids]
    assert ends == [("pending", None)] * 3 + [("completed", "halfrest")]


def test_a_secret_that_json_escapes_is_redacted(queue, worker, monkeypatch):
    secret = 'pa"ss\\w0rd-12345678'
    monkeypatch.setenv("DB_PASSWORD", secret)
    queue.add_many([{"id": "a"}, {"id": "b"}], type="job", input="x", max_retries=0)

    @worker.task("job")
    def tell(task):
        if task.id == "b":
            task.checkpoint([secret])
            raise KeyError(secret)
        return {"key": secret}

    worker.run(drain=True)
    assert queue.get("a").result == {"key": "[redacted]"}
    assert "12345678" not in git("-C", "hub.git", "log", "--patch", "--all")


def test_slips_with_the_running_task_are_named_and_lose_no_cost(queue, worker):
    def in_child(task):
        if (child := os.fork()) == 0:
            try:
                task.report_cost(1)
            except gitcrew.Error:
                os._exit(7)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    async def sleeps(task):
        task.sleep(60)

    worker.task("fork")(in_child)
    worker.task("sleep")(sleeps)
    worker.task("write")(lambda task: task.write("results/a.json", {}))
    worker.task("tokens")(lambda task: task.report_cost(0.1, input_tokens=42 / 4))
    ids = ["fork", "sleep", "write", "tokens"]
    queue.add_many([{"id": it, "type": it} for it in ids], input="x", max_retries=0)
    worker.run(drain=True)
    assert queue.get("fork").result == 7
    assert "await asyncio.sleep" in queue.get("sleep").error
    assert "text or bytes, not a dict" in queue.get("write").error
    assert queue.get("tokens")["usage"]["input_tokens"] == 11
