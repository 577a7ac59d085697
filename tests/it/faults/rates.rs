//! A push rate on real git, and a host that throttles.

use serde_json::json;

use super::host::Host;
use super::rig::{QUICK, Rig, job};
use crate::support::{World, outcomes, until};

#[test]
fn workers_leave_the_set_time_between_their_pushes_and_claim_ahead() {
    let world = World::with((0..60).map(|n| job(&format!("t{n}"))).collect());
    // The queue has been busy until now, so it has no saved turns.
    let end = (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1)).to_string();
    let attempt = json!({"outcome": "completed", "started_at": end, "ended_at": end});
    let busy = json!({"type": "job", "state": "completed", "attempts": [attempt]}).to_string();
    world.push(&[
        ("gitcrew.json", Some(br#"{"pushes_per_minute": 30}"#)),
        ("tasks/busy.json", Some(busy.as_bytes())),
    ]);
    let before = world.on_hub(&["rev-parse", "main"]);
    let workers = ["a", "b"].map(|agent| world.worker(agent, QUICK, &["--drain"]));
    workers
        .into_iter()
        .for_each(|worker| drop(worker.wait().ok()));

    let times = world.on_hub(&[
        "log",
        "--reverse",
        "--format=%ct",
        &format!("{before}..main"),
    ]);
    let times: Vec<u64> = times.lines().map(|time| time.parse().unwrap()).collect();
    assert!(
        times.windows(2).all(|pair| pair[1] >= pair[0] + 2),
        "{times:?}"
    );
    assert!(
        times.len() < 30,
        "one slot each, and yet {} pushes",
        times.len()
    );
    assert_eq!(world.lines("runs").len(), 60);
    assert!(
        world
            .json(&["list"])
            .as_array()
            .unwrap()
            .iter()
            .all(|task| outcomes(task) == ["completed"])
    );
    world.audit();
}

#[test]
fn github_and_gitee_have_a_rate_unless_the_queue_sets_its_own() {
    let mut world = World::new();
    let key = format!("url.{}.insteadOf", world.path("hub.git").display());
    for (address, rate) in [
        ("https://example.invalid/github.com/crew.git", json!(null)),
        ("https://notgithub.com/me/crew.git", json!(null)),
        ("https://gitee.com/me/crew.git", json!(6.0)),
        ("git@github.com:me/crew.git", json!(6.0)),
    ] {
        // `insteadOf` redirects the address to the scratch remote.
        world.git("", &["config", "--global", &key, address]);
        world.repo = address.to_owned();
        assert_eq!(
            world.json(&["status"])["pushes_per_minute"],
            rate,
            "{address}"
        );
    }
    for (set, rate) in [
        (json!("30"), json!(30.0)),
        (json!("Unlimited"), json!(null)),
    ] {
        let settings = json!({"pushes_per_minute": set}).to_string();
        world.push(&[("gitcrew.json", Some(settings.as_bytes()))]);
        assert_eq!(world.json(&["status"])["pushes_per_minute"], rate);
    }
    world.push(&[("gitcrew.json", Some(br#"{"pushes_per_minute": 0}"#))]);
    assert!(world.cli("check").stdout.contains("or \"unlimited\""));
}

#[test]
fn a_command_outwaits_throttling_that_lasts_longer_than_it_would_bear_an_outage() {
    let mut world = World::new();
    let host = Host::start(&world);
    world.repo = host.url();
    host.mood().throttles = true;
    let add = world.start(&["add", "x", "--id", "x", "--type", "job"]);
    until("six pushes were throttled", || {
        (host.pushes() >= 6).then_some(())
    });
    host.mood().throttles = false;
    add.wait().ok();
    assert_eq!(world.states(), ["x pending"]);
}

#[test]
fn a_hook_that_says_it_is_throttling_is_not_taken_to_refuse_the_result() {
    let world = World::with(json!([job("a")]));
    let hook = r#"read -r _ new _; git log -1 --format=%s "$new" | grep -q completed || exit 0
echo >> "$WORLD/throttled"; [ "$(wc -l < "$WORLD/throttled")" -gt 7 ] && exit 0
echo "Rate limit exceeded, try again later"; exit 1"#;
    world.install("hub.git/hooks/pre-receive", hook);
    world
        .worker("w", QUICK, &["--drain", "--lease", "2s"])
        .wait()
        .ok();
    assert_eq!(outcomes(&world.task("a")), ["completed"]);
}
