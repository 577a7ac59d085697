//! Which commits give a notice, and that each is given once.

use serde_json::json;

use super::{Hook, add_gated, notifying, with_tables};
use crate::support::git_backend::serve_git;
use crate::support::http::{Response, Server};
use crate::support::script::{Script, call};
use crate::support::{World, assert_has};

/// Reports 60 tokens of usage, and then runs the task's input as a shell script.
const SPENDS: &str = r#"echo '{"input_tokens": 60}' > "$GITCREW_USAGE_FILE"; sh"#;

fn drain_paid(world: &World, agent: &str) {
    world.write("paid.toml", format!("paid = true\nexec = '''{SPENDS}'''"));
    world.out(&format!(
        "work --agent {agent} --can * --config paid.toml --drain"
    ));
}

#[test]
fn three_workers_tell_of_each_gate_and_final_failure_once_and_of_nothing_else() {
    let hook = Hook::new();
    let world = notifying(&hook.url());
    world.add(json!([
        {"id": "fine", "input": "true"},
        {"id": "flaky", "input": "test $GITCREW_ATTEMPT = 2"},
        {"id": "broken", "input": "echo no disk >&2; false", "max_retries": 1},
        {"id": "review", "title": "The post", "input": "true", "approval": true},
        {"id": "next", "input": "true", "approval": "before", "depends_on": ["fine"]},
        {"id": "far", "input": "true", "approval": "before", "depends_on": ["review"]},
    ]));
    assert!(hook.heard().is_empty(), "no gate has been reached yet");
    let workers = ["a", "b", "c"].map(|agent| world.worker(agent, "sh", &["--drain"]));
    for worker in workers {
        worker.wait().ok();
    }
    assert_eq!(
        hook.heard(),
        ["failed broken", "waiting next", "waiting review"]
    );
    assert_has(
        hook.texts().join("\n"),
        &["no disk", "review \"The post\"", "`gitcrew approve next`"],
    );

    for line in [
        "edit next --set priority=high",
        "approve review",
        "cancel next",
        "archive",
    ] {
        world.out(line);
    }
    assert_eq!(
        hook.heard(),
        [
            "failed broken",
            "waiting far",
            "waiting next",
            "waiting review"
        ]
    );
}

#[test]
fn an_agents_question_is_passed_on() {
    let hook = Hook::new();
    let world = notifying(&hook.url());
    world.add(json!([{"id": "a", "input": "x"}]));
    let script = Script::of([call("ask_person", json!({"question": "Red or blue?"}))]);
    world.agent("w", &script, "", &["--drain"]).wait().ok();
    assert_eq!(hook.heard(), ["waiting a"]);
    assert_has(&hook.texts()[0], &["gitcrew answer a", "Red or blue?"]);
}

#[test]
fn a_run_tells_how_it_ended_each_time_that_it_ends() {
    let hook = Hook::new();
    let world = with_tables(&hook.table("t", "on = 'run'"));
    world.write(
        "two.yaml",
        "defaults: {max_retries: 0}\nsteps:\n- {id: a, prompt: x}\n- {id: b, prompt: y, depends_on: [a]}",
    );
    world.out("flow run two.yaml --id r");
    world.drain("test $GITCREW_TASK_ID = r.a");
    world.out("flow retry r");
    world.drain("cat");
    world.out("flow run two.yaml --id s");
    world.out("cancel --group s");
    assert_eq!(
        hook.texts(),
        [
            "Run failed: r, of the flow two, with 1 of 2 steps completed",
            "Run completed: r, of the flow two, with 2 of 2 steps completed",
            "Run cancelled: s, of the flow two, with 0 of 2 steps completed",
        ]
    );
}

#[test]
fn a_days_budget_is_told_of_once_and_not_while_it_is_only_held() {
    let hook = Hook::new();
    let world = notifying(&hook.url());
    // Picks a time zone in which it is noon, so that the budget's day doesn't end during the test.
    let hour = jiff::Timestamp::now().as_second() / 3_600 % 24;
    let settings = json!({
        "budgets": {
            "queue_day": {"tokens": 150},
            "agents": {"ann": {"tokens": 100}},
            "utc_offset": format!("{:+03}:00", 12 - hour),
        },
        "defaults": {"budget": {"tokens": 1_000}},
    });
    world.push(&[("gitcrew.json", Some(settings.to_string().as_bytes()))]);
    world.add(json!([{"id": "a", "input": "true"}]));
    drain_paid(&world, "ann");
    assert!(hook.heard().is_empty());

    world.add(
        ["b", "c", "d"]
            .map(|id| json!({"id": id, "input": "true"}))
            .into(),
    );
    drain_paid(&world, "ann");
    assert_eq!(hook.heard(), ["budget -"]);
    drain_paid(&world, "bob");
    world.drain("true");
    let texts = hook.texts();
    assert_eq!(texts.len(), 2, "{texts:#?}");
    assert_has(&texts[0], &["ann has spent its 100 tokens"]);
    assert_has(&texts[1], &["the queue has spent its 150 tokens"]);
}

#[test]
fn a_task_that_its_own_budget_stops_is_one_notice_for_either_kind() {
    let (all, budget) = (Hook::new(), Hook::new());
    let world = with_tables(&(all.table("a", "") + &budget.table("b", "on = ['Budget']")));
    let cap = json!({"tokens": 50});
    world.add(json!([
        {"id": "done", "input": "true", "budget": cap},
        {"id": "held", "input": "false", "budget": cap},
        {"id": "ended", "input": "false", "budget": cap, "max_retries": 0},
        {"id": "other", "input": "false", "max_retries": 0},
    ]));
    drain_paid(&world, "ann");
    world.out("edit held --set priority=high");
    assert_eq!(all.heard(), ["budget held", "failed ended", "failed other"]);
    assert_eq!(budget.heard(), ["budget held", "failed ended"]);
}

#[test]
fn a_familys_budget_is_told_of_once_as_its_owners() {
    let hook = Hook::new();
    let world = notifying(&hook.url());
    let child = |id| json!({"id": id, "input": "true", "parent": "root"});
    let root =
        json!({"id": "root", "input": "true", "budget": {"tokens": 100}, "depends_on": ["c"]});
    world.add(json!([root, child("a"), child("b"), child("c")]));
    drain_paid(&world, "ann");
    assert_eq!(world.task("b")["state"], "completed");
    world.out("cancel c");
    assert_eq!(hook.heard(), ["budget root"]);
    assert_has(&hook.texts()[0], &["100 tokens", "gitcrew edit root"]);
}

#[test]
fn a_failure_by_hand_notifies_before_the_command_exits() {
    let hook = Hook::new();
    let world = notifying(&hook.url());
    world.add(json!([{"id": "a", "input": "x"}]));
    let token = world.out("claim a --agent me");
    let fail = format!("fail --token {} --no-retry --error stuck", token.trim());
    world.out(&fail);
    // A replay changes nothing.
    world.cli(&fail);
    assert_eq!(hook.texts(), ["Failed: a: stuck"]);
}

#[test]
fn a_commit_whose_reply_was_lost_notifies_once_and_a_refused_one_never() {
    let hook = Hook::new();
    let mut world = notifying(&hook.url());
    let root = world.path("");
    let host = Server::start(move |request| {
        let response = serve_git(&root, request);
        match request.method == "POST" && request.target.ends_with("receive-pack") {
            true => Response::new(502, "Content-Type: text/plain", ""),
            false => response,
        }
    });
    let hub = std::mem::replace(&mut world.repo, host.url("/hub.git"));
    add_gated(&world, "a", "A");
    assert_eq!(hook.heard(), ["waiting a"]);

    world.repo = hub;
    world.git("hub.git", &["config", "receive.hideRefs", "refs/heads"]);
    let refused = world.cli("add B --type job --set approval=before");
    assert_eq!(refused.code, Some(1));
    assert_eq!(hook.heard(), ["waiting a"]);
}
