"""Flows from dicts and files, advanced by hand and by a worker."""

from pathlib import Path

import gitcrew
import pytest

REPORT = {
    "name": "report",
    "parameters": {"subject": {}, "words": {"default": 400}},
    "steps": [
        {"id": "topic", "prompt": "{{ subject }} in {{ words + 1 }}"},
        {"id": "left", "prompt": "Search", "discipline": "quick", "max_retries": 0},
        {"id": "right", "prompt": "Search", "outputs": ["results/right.bin"]},
        {"id": "write", "prompt": "Write on {{ steps.topic.result }}"},
    ],
    "edges": [("topic", "left"), ("topic", "right"), (["left", "right"], "write")],
}


def test_a_run_is_advanced_by_hand(queue):
    run = queue.flows.create(REPORT, {"subject": "tides", "words": 9}, id="r")
    assert run.state == "draft"
    (topic,) = run.start().ready()
    assert topic.input == "tides in 10"
    run.advance(topic, "the moon\n")
    assert {step.step for step in run.ready()} == {"left", "right"}
    run.advance("right", outputs={"results/right.bin": b"\0\xff"})
    run.advance("left", error="No sources")
    with pytest.raises(gitcrew.TaskFailedError, match="No sources"):
        run.wait()
    run.retry().advance("left", "found").advance("write", "long " * 20_000)
    assert (run.wait().state, run.progress) == ("completed", (4, 4))
    assert run.steps["topic"].result == "the moon\n"
    assert run.steps["right"].read_bytes("results/right.bin") == b"\0\xff"
    assert (
        queue.flows.list(state="completed")[0].steps["write"].result == "long " * 20_000
    )
    assert queue.memory.patterns()[0]["successes"] == 1
    assert queue.memory.search("moon", kind="result")[0]["task"] == "r.topic"


def test_a_worker_runs_one_run(queue):
    run = queue.flows.run(REPORT, {"subject": "tides"})
    other = queue.flows.run(REPORT, {"subject": "tea"})
    worker = gitcrew.Worker(queue, "py", slots=2, group=run.id)

    @worker.task("*")
    async def step(task):
        for path in task.outputs:
            task.write(path, "file")
        return task.input

    worker.run(drain=True)
    assert run.wait().steps["write"].result == "Write on tides in 401"
    with pytest.raises(gitcrew.WaitTimeoutError):
        other.wait(timeout=0.1)
    assert other.cancel("right").steps["right"].state == "cancelled"
    assert other.cancel().state == "cancelled"


def test_a_flow_comes_from_a_file(queue):
    Path("one.yaml").write_text("steps: [{id: only, prompt: Go}]")
    for flow in ["one.yaml", Path("one.yaml")]:
        assert list(queue.flows.run(flow).steps) == ["only"]
    assert queue.flows.templates() == []


@pytest.mark.parametrize("length", [1, 70_000])
def test_a_step_over_a_list_gives_its_items_values(queue, worker, length):
    steps = [
        {"id": "names", "type": "names", "prompt": "List them"},
        {"id": "all", "type": "one", "each": "names", "prompt": "{{ item }}"},
        {"id": "sum", "type": "sum", "depends_on": "all", "prompt": "Add up"},
    ]
    run = queue.flows.run({"steps": steps})
    worker.task("names")(lambda task: ["a", "b"])
    worker.task("one")(lambda task: {"text": task.input * length})

    @worker.task("sum")
    def add_up(task):
        [items] = task.dependencies.values()
        return sum(len(it["result"]["text"]) for it in items.result)

    worker.run(drain=True)
    done = run.wait().steps
    assert done["sum"].result == 2 * length
    assert done["all"].result[1] == {"item": "b", "result": {"text": "b" * length}}
