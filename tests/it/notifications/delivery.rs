//! Floods, and targets that are busy, broken or silent.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::json;

use super::{Hook, TOKEN, add_gated, notifying, reply, with_tables};
use crate::support::assert_has;
use crate::support::http::Response;

#[test]
fn a_flood_over_many_commits_is_a_few_messages_that_count_every_task() {
    let hook = Hook::new();
    let world = notifying(&hook.url());
    let task = |n| json!({"id": format!("t{n}"), "input": "x", "approval": true});
    world.add((0..60).map(task).collect());
    let began = Instant::now();
    world.drain("sleep 0.03");
    assert_eq!(hook.heard().len(), 60);
    // The rate limit allows a burst of five messages, then one a minute, and one more at exit.
    let most = 6 + began.elapsed().as_secs() as usize / 60;
    assert!(hook.bodies().len() <= most, "{}", hook.bodies().len());
}

#[test]
fn retry_after_is_obeyed_and_the_repeat_has_the_same_id() {
    let times = Arc::new(Mutex::new(Vec::new()));
    let seen = times.clone();
    let hook = Hook::answering(move |_| {
        let mut seen = seen.lock().unwrap();
        seen.push(Instant::now());
        match seen.len() {
            1 => Response::new(429, "Retry-After: 2", ""),
            _ => reply(200, ""),
        }
    });
    assert_eq!(add_gated(&notifying(&hook.url()), "a", "A").stderr, "");
    let (bodies, times) = (hook.bodies(), times.lock().unwrap());
    assert_eq!(bodies.len(), 2);
    assert_eq!(bodies[0], bodies[1]);
    assert!(times[1] - times[0] >= Duration::from_secs(2));
}

#[test]
fn a_broken_target_costs_a_warning_without_its_url_and_the_next_message_owns_up() {
    let requests = AtomicUsize::new(0);
    let hook = Hook::answering(
        move |request| match requests.fetch_add(1, Ordering::SeqCst) {
            0 => reply(404, &format!("Cannot POST {}", request.target)),
            _ => reply(200, ""),
        },
    );
    let world = notifying(&hook.url());
    let task = |id| json!([{"id": id, "input": "x", "approval": true}]);
    world.add(task("a"));
    let worker = world.worker("w", "echo $GITCREW_NOTIFY", &[]);
    worker.until_logged("GITCREW_NOTIFY was not sent 1 notice: it answered HTTP 404");
    world.add(task("b"));
    hook.until_requests(2);

    assert_eq!(world.states(), ["a waiting", "b waiting"]);
    assert_has(
        &hook.bodies()[1]["text"],
        &["Needs you: b", "1 earlier notice could not"],
    );
    assert_eq!(world.task("a")["result"], "[redacted]");
    let history = world.git("hub.git", &["log", "--patch"]);
    assert!(!(history + &worker.stderr()).contains(TOKEN));
}

#[test]
fn a_silent_target_holds_up_neither_tasks_nor_another_target() {
    let gate = Arc::new(Mutex::new(()));
    let (shut, waiting) = (gate.lock().unwrap(), gate.clone());
    let silent = Hook::answering(move |_| {
        drop(waiting.lock());
        reply(200, "")
    });
    let other = Hook::new();
    let world = with_tables(&(silent.table("a", "") + &other.table("b", "")));
    world.add(json!([{"id": "a", "input": "x", "approval": true}, {"id": "b", "input": "x"}]));
    let worker = world.worker("w", "cat", &["--drain"]);
    silent.until_requests(1);
    other.until_requests(1);
    world.until_state("b", "completed");
    drop(shut);
    worker.wait().ok();
}

#[test]
fn a_command_neither_follows_a_redirect_nor_stays_for_a_long_retry_after() {
    let elsewhere = Hook::new();
    let location = format!("Location: {}", elsewhere.url());
    let moved = Hook::answering(move |_| Response::new(307, &location, ""));
    let busy = Hook::answering(|_| Response::new(503, "Retry-After: 3600", ""));
    let world = with_tables(&(moved.table("moved", "") + &busy.table("busy", "")));
    let ran = add_gated(&world, "a", "A");
    assert_eq!(ran.stdout, "a\n");
    assert_has(ran.stderr, &["no redirect is followed", "warning: busy "]);
    assert_eq!((elsewhere.bodies().len(), busy.bodies().len()), (0, 1));
}
