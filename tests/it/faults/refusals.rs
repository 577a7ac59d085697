//! A host that rejects pushes: of one result, of everything, with the worker's token, or temporarily.

use serde_json::{Value, json};

use super::host::{Host, PASSWORD};
use super::rig::{GATED, QUICK, Rig, job, job_with, last_error};
use crate::support::{Process, World, assert_has, outcomes, until};

const HOOK: &str = "hub.git/hooks/pre-receive";

/// Refuses every push while the file `closed` exists, and counts them in `refused`.
const CLOSED: &str = r#"[ -e ../closed ] || exit 0
echo >> ../refused
echo 'down for maintenance' >&2
exit 1"#;

fn until_refused(world: &World, times: usize) {
    until("pushes have been refused", || {
        (world.lines("refused").len() >= times).then_some(())
    });
}

/// Installs a hook that refuses any push whose files contain `word`, and prints `reason`.
fn forbid(world: &World, word: &str, reason: &str) {
    let scan = format!(
        "read -r old new ref\ngit grep -q {word} \"$new\" || exit 0\necho '{reason}' >&2\nexit 1"
    );
    world.install(HOOK, &scan);
}

/// Delivers five results in one commit. The result of `t2` contains the word CONTRABAND.
fn deliver_a_batch(world: &World) -> Value {
    let task = |n| {
        job_with(
            &format!("t{n}"),
            json!({"outputs": format!("results/t{n}")}),
        )
    };
    world.add((0..5).map(task).collect());
    let exec = format!(
        r#"word=fine; [ $GITCREW_TASK_ID = t2 ] && word=CONTRABAND
echo $word > results/$GITCREW_TASK_ID; {GATED}"#
    );
    let worker = world.worker("w", &exec, &["--drain", "--slots", "5"]);
    world.until_runs(5);
    world.take_remote_down();
    world.raise("go");
    until("all five are saved", || {
        (world.stored("w", "outbox").matches("w: t").count() == 5).then_some(())
    });
    world.bring_remote_up();
    worker.wait().ok();

    for id in ["t0", "t1", "t3", "t4"] {
        assert_eq!(outcomes(&world.task(id)), ["completed"], "{id}");
    }
    assert_eq!(world.lines("runs").len(), 5);
    assert_has(world.stored("w", "kept"), &["CONTRABAND"]);
    assert_has(world.stored("w", "kept"), &["w: t2"]);
    world.audit();
    let refused = world.task("t2");
    assert_eq!(refused["state"], "failed");
    refused
}

#[test]
fn one_refused_result_fails_its_task_and_the_rest_of_the_batch_lands() {
    let world = World::new();
    forbid(&world, "CONTRABAND", "the scanner found a secret");
    let refused = deliver_a_batch(&world);
    assert_has(last_error(&refused), &["the scanner found a secret"]);
}

#[test]
fn a_host_that_would_also_refuse_its_own_reason_still_gets_the_failure() {
    let world = World::new();
    forbid(&world, "CONTRABAND", "CONTRABAND is not allowed");
    let refused = deliver_a_batch(&world);
    assert_has(last_error(&refused), &["the worker's log has the reason"]);
}

#[test]
fn a_task_whose_file_the_host_protects_does_not_stop_the_others() {
    let world = World::with(json!([job("a"), job("b"), job("c")]));
    let protect = r#"read -r old new ref
git diff --quiet "$old" "$new" -- tasks/a.json && exit 0
echo 'tasks/a.json is protected' >&2
exit 1"#;
    world.install(HOOK, protect);
    let worker = world.worker("w", QUICK, &["--slots", "3", "--lease", "2s"]);

    world.until_state("b", "completed");
    world.until_state("c", "completed");
    worker.until_logged("tasks/a.json is protected");
    assert_eq!(world.task("a")["state"], "pending");
    assert_eq!(world.lines("runs").len(), 2);
}

#[test]
fn a_host_that_refuses_every_push_for_a_while_fails_nothing() {
    let world = World::with(json!([job("a"), job("b"), job("c")]));
    world.install(HOOK, CLOSED);
    // The short lease only shortens the waits between tries.
    let worker = world.worker("w", GATED, &["--drain", "--slots", "2", "--lease", "1s"]);
    world.until_runs(2);
    world.raise("closed");
    world.raise("go");
    until_refused(&world, 12);
    worker.until_logged("down for maintenance");
    assert_eq!(world.lines("runs").len(), 2);

    std::fs::remove_file(world.path("closed")).unwrap();
    worker.wait().ok();
    for id in ["a", "b", "c"] {
        assert_eq!(outcomes(&world.task(id)), ["completed"], "{id}");
    }
    assert_eq!(world.stored("w", "kept"), "");
    world.audit();
}

#[test]
fn a_host_that_refuses_every_second_push_fails_nothing() {
    let world = World::with(json!([job("a"), job("b")]));
    let flaky = r#"echo >> ../pushes
[ $(($(wc -l < ../pushes) % 2)) -eq 1 ] && exit 0
echo 'internal error, try again' >&2
exit 1"#;
    world.install(HOOK, flaky);
    world
        .worker("w", QUICK, &["--drain", "--lease", "1s"])
        .wait()
        .ok();
    for id in ["a", "b"] {
        assert_eq!(outcomes(&world.task(id)), ["completed"], "{id}");
    }
}

#[test]
fn a_stale_lock_on_the_remote_is_named_and_costs_no_result() {
    let world = World::with(json!([job("a")]));
    let worker = world.worker("w", GATED, &["--drain"]);
    world.until_runs(1);
    let lock = world.write("hub.git/refs/heads/main.lock", "");
    world.raise("go");
    world
        .run(&["add", "b", "--type", "job"])
        .fails(1, "main.lock");
    worker.until_logged("main.lock");

    std::fs::remove_file(lock).unwrap();
    worker.wait().ok();
    assert_eq!(outcomes(&world.task("a")), ["completed"]);
    assert_eq!(world.lines("runs"), ["a"]);
}

#[test]
fn a_bad_token_a_hooks_refusal_and_an_outage_each_say_what_they_are() {
    let world = World::new();
    let server = Host::start(&world);
    server.mood().demands_token = true;
    let add = |url: &str| world.run(&["add", "a", "--type", "job", "--repo", url]);

    let bad_token = add(&server.url_with("not-the-password")).fails(1, "was denied");
    add(&server.url()).fails(1, "was denied");
    world.install(HOOK, CLOSED);
    world.raise("closed");
    let hook = add(&server.url_with(PASSWORD)).fails(1, "refused the push: down for maintenance");
    server.mood().is_down = true;
    let outage = add(&server.url_with(PASSWORD)).fails(1, "can't reach");

    let said = [bad_token.stderr, hook.stderr, outage.stderr].concat();
    for words in ["was denied", "refused the push", "can't reach"] {
        assert_eq!(said.matches(words).count(), 1, "{said}");
    }
    assert!(!said.contains(PASSWORD) && !said.contains("not-the-password"));
}

#[test]
fn a_draining_worker_that_may_never_push_exits_with_the_reason() {
    let world = World::with(json!([job("a")]));
    world.install(HOOK, CLOSED);
    world.raise("closed");
    let worker = world.worker("w", QUICK, &["--drain", "--lease", "1s"]);
    worker.wait().fails(1, "down for maintenance");
    assert!(world.lines("runs").is_empty());
}

#[test]
fn a_worker_that_starts_with_a_revoked_token_exits_if_draining_and_else_waits() {
    let mut world = World::with(json!([job("a")]));
    let server = Host::start(&world);
    world.repo = server.url();
    world.drain_as("w", QUICK);
    world.add(json!([job("b")]));

    server.mood().demands_token = true;
    let draining = world.worker("w", QUICK, &["--drain"]);
    draining.wait().fails(1, "was denied");

    let staying = world.worker("w", QUICK, &[]);
    staying.until_logged("was denied");
    // `staying` must still be waiting after a draining worker that started later has given up.
    let draining = world.worker("w", QUICK, &["--drain"]);
    draining.wait().fails(1, "was denied");
    server.mood().demands_token = false;
    world.until_runs(2);
    assert_eq!(world.lines("runs"), ["a", "b"]);
}

/// Finishes a task while the host misbehaves, and expects the worker to log `words` and lose nothing.
fn sit_through(words: &str, set: impl Fn(&Host, bool)) {
    let world = World::with(json!([job("a"), job("b")]));
    let server = Host::start(&world);
    let mut command = world.work_command("w", GATED, &["--drain"]);
    let worker = Process::start(command.env("GITCREW_REPO", server.url()));
    world.until_runs(1);
    set(&server, true);
    world.raise("go");
    worker.until_logged(words);
    assert_eq!(world.lines("runs"), ["a"]);

    set(&server, false);
    worker.wait().ok();
    assert_eq!(world.lines("runs"), ["a", "b"]);
    assert_eq!(outcomes(&world.task("a")), ["completed"]);
    world.audit();
}

#[test]
fn a_worker_sits_through_throttling() {
    sit_through("is throttling us", |server, on| {
        server.mood().throttles = on
    });
}

#[test]
fn a_worker_sits_through_a_revoked_token() {
    sit_through("was denied", |server, on| server.mood().demands_token = on);
}
