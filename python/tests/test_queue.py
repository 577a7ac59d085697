"""Adding, reading, waiting and steering."""

import datetime
import math
from pathlib import Path

import gitcrew
import pytest
from conftest import git


def test_text_stays_text(queue):
    text = "--help $(touch hacked) 你好\r\n\n"
    task = queue.add("-", id="-a", type="job", input=text, priority="high")
    assert (task.id, task.state, task.title) == ("-a", "pending", "-")
    assert queue.get(task).input == text
    assert (
        queue.edit(task, input=text * 20_000, priority=None)[0].input == text * 20_000
    )
    assert "priority" not in queue.get("-a")
    assert not Path("hacked").exists()


def test_thousands_of_tasks_land_in_one_commit_or_not_at_all(queue):
    def commits():
        return int(git("--git-dir=hub.git", "rev-list", "--count", "main"))

    before = commits()
    with pytest.raises(gitcrew.InvalidError):
        queue.add_many([{"input": "fine"}, {}], type="job")
    added = queue.add_many(({"input": n} for n in range(2000)), type="job", group="g")
    assert [task.input for task in added] == list(range(2000))
    assert commits() == before + 1
    assert len(queue.list(group="g", state="ready")) == 2000


def test_errors_are_typed(queue, tmp_path):
    queue.add(id="a", type="job", input="x")
    git("init", "--quiet", "--bare", "empty.git")
    for kind, act in [
        (gitcrew.IdTakenError, lambda: queue.add(id="a", type="job", input="y")),
        (gitcrew.NotFoundError, lambda: queue.get("b")),
        (gitcrew.NotFoundError, lambda: queue.wait("b")),
        (gitcrew.NotFoundError, lambda: queue.get("a").read_text("none.txt")),
        (gitcrew.NotFoundError, lambda: queue.flows.get("b")),
        (gitcrew.InvalidError, lambda: queue.add(input="no type")),
        (gitcrew.InvalidError, lambda: queue.add(type="job", input=object())),
        (gitcrew.InvalidError, lambda: queue.list(state="asleep")),
        (gitcrew.InvalidError, lambda: queue.get("a\0")),
        (gitcrew.InvalidError, lambda: queue.flows.run({"steps": [{"id": "a b"}]})),
        (gitcrew.NoQueueError, gitcrew.Queue("empty.git").list),
        (gitcrew.RemoteError, gitcrew.Queue(f"file://{tmp_path}/none.git").list),
        (gitcrew.WaitTimeoutError, lambda: queue.wait("a", timeout=0.1)),
    ]:
        with pytest.raises(gitcrew.Error) as raised:
            act()
        assert type(raised.value) is kind, raised.value


def test_a_wait_raises_unless_the_task_completed(queue):
    queue.add(id="a", type="job", input="x", approval="before")
    with pytest.raises(gitcrew.NotCompletedError, match="a is waiting"):
        queue.wait("a")
    assert queue.approve("a")[0].state == "pending"
    queue.cancel("a")
    with pytest.raises(gitcrew.TaskFailedError) as raised:
        queue.wait("a")
    assert [task.state for task in raised.value.tasks] == ["cancelled"]
    assert queue.wait("a", check=False).state == "cancelled"


def test_an_empty_list_chooses_no_task(queue):
    queue.add(id="a", type="job", input="x", group="g")
    assert queue.cancel([], group="g") == []
    assert queue.remove(group="g", state=[]) == []
    assert queue.wait_all([]) == []
    assert queue.add_many([]) == []
    with pytest.raises(gitcrew.InvalidError):
        queue.cancel()
    assert queue.get("a").state == "pending"


def test_steering(queue):
    first = queue.add(id="a", type="job", input="x", group="g")
    assert queue.add(id="b", type="job", input="y", after=[first])["depends_on"] == [
        "a"
    ]
    assert [task.state for task in queue.cancel(group="g")] == ["cancelled"]
    assert queue.retry("a", note="again")[0]["retry_note"] == "again"
    queue.command("claim", "a", agent="me", can="job")
    assert queue.release("a")[0].state == "pending"
    queue.cancel(["a", "b"])
    assert len(queue.reset("a", downstream=True)) == 2
    queue.pause()
    assert queue.status()["paused"]
    queue.resume()
    assert not queue.status()["paused"]
    queue.remove(["a", "b"])
    assert queue.list() == []
    assert "cancelled" in [event["action"] for event in queue.log("a")]


def test_a_queue_stays_where_it_was_opened(queue, monkeypatch):
    relative = gitcrew.Queue("hub.git")
    monkeypatch.chdir("/")
    monkeypatch.setenv("GITCREW_REPO", "elsewhere")
    relative.add(id="a", type="job", input="x")
    assert queue.get("a").input == "x"


def test_rows_go_in_as_dicts_and_come_back_as_dicts(queue, worker):
    rows = [{"town": "Oslo", "size": 7}, {"town": "Bern", "size": math.nan}]
    schema = {"type": "object", "properties": {"letters": {"type": "integer"}}}
    batch = {"group": "g", "type": "job", "input": "Spell {{ town }}", "schema": schema}
    assert queue.add_rows(rows, **batch)["added"] == 2
    worker.task("job")(lambda task: {"letters": len(task.row["town"])})
    worker.run(drain=True)
    assert queue.add_rows([*rows, {"town": "Paris", "size": 2}], **batch)["added"] == 1
    assert [
        (row["town"], row["size"], row["letters"], row["state"])
        for row in queue.rows("g")
    ] == [
        ("Oslo", 7, 4, "completed"),
        ("Bern", None, 4, "completed"),
        ("Paris", 2, None, "pending"),
    ]
    Path("more.csv").write_text("town\nRome\n")
    assert queue.add_rows("more.csv", **{**batch, "group": "h"})["added"] == 1


def test_a_team_takes_events_and_messages(queue):
    queue = gitcrew.Queue.init("hub.git", team="company")
    assert queue.hire("ops_engineer")["name"] == "ops_engineer"
    ruling = queue.emit("monitor", "outage", {"text": "is down"}, priority="critical")
    assert [it["agent"] for it in ruling["roles"] if it["wakes"]] == ["ops_engineer"]
    later = queue.emit("calendar", "standup", at=datetime.timedelta(hours=5))
    assert later["outcome"] == "waits"
    tomorrow = datetime.datetime.now().astimezone() + datetime.timedelta(days=1)
    assert queue.emit("calendar", "review", at=tomorrow)["outcome"] == "waits"
    again = queue.emit_many([{"source": "s", "kind": "k", "id": "1"}] * 2)
    assert [it["outcome"] for it in again] == ["filtered", "repeat"]
    assert queue.emit("calendar", "lunch", at=3600)["outcome"] == "waits"
    queue.send("ops_engineer", "- the disk is full", priority="critical", sender="coo")
    message = queue.inbox("ops_engineer")["waiting"][0]
    assert (message["from"], message["text"]) == ("coo", "- the disk is full")

    seen = []
    worker = gitcrew.Worker(queue, "ops_engineer")
    worker.task()(lambda task: seen.append(task))
    worker.run(drain=True)
    assert any("the disk is full" in task.input and task.role for task in seen)
    assert queue.memory.search("outage", kind="event")
    assert queue.dismiss("ops_engineer")["name"] == "ops_engineer"
    assert queue.ask("Name a tea", agent="coo").state == "pending"


def test_a_hire_that_takes_too_long_is_a_timeout_with_its_task(queue):
    queue = gitcrew.Queue.init("hub.git", team="company")
    with pytest.raises(gitcrew.WaitTimeoutError) as raised:
        queue.hire("A Rust engineer", priority="critical", timeout=0.2)
    assert [task.type for task in raised.value.tasks] == ["gitcrew.hire"]


def test_computers_lists_the_agents_that_have_one_here(queue, tmp_path):
    config = tmp_path / "worker.toml"
    config.write_text("[computer]\nkind = 'folder'\n[checks]\nok = 'true'\n")
    assert queue.computers() == []
    queue.add(type="job", input="x", check="ok")
    worker = gitcrew.Worker(queue, config=config)
    worker.task("job")(lambda task: "done")
    worker.run(drain=True)
    assert [it["agent"] for it in queue.computers(config=config)] == ["worker"]


def test_preferences(queue):
    queue = gitcrew.Queue.init("hub.git", team="studio")
    assert queue.memory.prefer("copy", "tone", "No emoji")["confidence"] == 0.6
    assert queue.memory.weaken("copy", "tone", "No emoji")["confidence"] == 0.5
    queue.memory.forget("copy", "tone", "No emoji")
    assert queue.memory.preferences("copy") == []


def test_more_rows_drop_the_earlier_ones_only_when_told_to(queue):
    def add(number, **flags):
        rows = [{"n": number}]
        queue.add_rows(rows, group="g", type="job", input="{{ n }}", **flags)
        return [row["n"] for row in queue.rows("g")]

    add(1)
    with pytest.raises(gitcrew.InvalidError, match="`append` to keep"):
        add(2)
    assert add(2, append=True) == [1, 2]
    assert add(3, replace=True) == [3]


def test_a_long_json_result_is_a_value_in_its_row_as_a_short_one_is(queue, worker):
    queue.add_rows([{"n": 10}, {"n": 70_000}], group="g", type="job", input="{{ n }}")
    worker.task("job")(lambda task: {"text": "x" * task.row["n"]})
    worker.run(drain=True)
    assert [len(row["result"]["text"]) for row in queue.rows("g")] == [10, 70_000]


def test_keywords_take_the_names_of_flags_and_errors_are_plain_text(queue):
    task = queue.add(type="job", input="x", timeout="5m", output="results/a.md")
    assert (task.outputs, task["timeout_seconds"]) == (["results/a.md"], "5m")
    with pytest.raises(gitcrew.InvalidError, match=r"^invalid value 'bogus'"):
        queue.list(state="bogus")
