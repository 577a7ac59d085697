//! A claim expires only when its owner stops renewing it, never because of a long task or a wrong clock.

use std::process::Command;

use serde_json::json;

use super::claims::with_clock;
use super::rig::{GATED, QUICK, Rig, crash, job, job_with, last_error};
use crate::support::{Process, World, assert_has, outcomes, until};

const LEASE: [&str; 2] = ["--lease", "1s"];

/// Until the file `free` exists, each fetch waits for a new commit, so a loaded machine can't make
/// a live owner look silent. The test still fails if the owner doesn't renew, or if the rival
/// ignores renewals.
pub(crate) const IN_STEP: &str = r#"if [ "$verb" = fetch ]; then
    tip() { git --git-dir "$WORLD/hub.git" rev-parse main; }
    before=$(tip)
    while [ "$(tip)" = "$before" ] && [ ! -e "$WORLD/free" ]; do sleep 0.1; done
fi"#;

/// Starts an owner and a rival, and returns once the rival has watched for `leases` leases.
fn watch(world: &World, mut owner: Command, mut rival: Command, leases: usize) -> [Process; 2] {
    let owner = Process::start(&mut owner);
    world.until_runs(1);
    let rival = Process::start(rival.env("PATH", world.path_with_git("rival", IN_STEP)));
    rival.until_logged("takes");
    // An owner renews three times a lease, and no more often.
    let commits = || {
        world
            .on_hub(&["rev-list", "--count", "main"])
            .parse::<usize>()
    };
    let wanted = commits().unwrap() + 3 * leases + 1;
    until("the leases have passed", || {
        std::thread::sleep(std::time::Duration::from_millis(200));
        assert_eq!(world.lines("runs"), ["a"], "the task was stolen");
        (commits().unwrap() >= wanted).then_some(())
    });
    assert!(outcomes(&world.task("a")).is_empty(), "the task was stolen");
    [owner, rival]
}

fn distant_world() -> World {
    let mut world = World::with(json!([job("a")]));
    world.make_remote_distant();
    world
}

#[test]
fn a_silent_command_keeps_its_task_for_ten_leases() {
    let world = distant_world();
    let owner = world.work_command("owner", GATED, &LEASE);
    let rival = world.work_command("rival", QUICK, &LEASE);
    let _workers = watch(&world, owner, rival, 10);

    world.raise("go");
    let task = world.until_state("a", "completed");
    assert_eq!(task["result"], "owner: a");
    assert_eq!(outcomes(&task), ["completed"]);
}

#[test]
#[ignore = "needs faketime"]
fn clocks_an_hour_apart_steal_nothing_and_dead_leases_still_expire() {
    for (owners_clock, rivals_clock) in [("+0", "+1h"), ("+1h", "+0")] {
        let world = distant_world();
        let mut owner = world.work_command("owner", GATED, &LEASE);
        let mut rival = world.work_command("rival", QUICK, &["--drain"]);
        with_clock(&world, &mut owner, owners_clock);
        with_clock(&world, &mut rival, rivals_clock);
        let [owner, rival] = watch(&world, owner, rival, 3);

        crash(owner);
        world.raise("free");
        rival.wait().ok();
        let task = world.task("a");
        assert_eq!(task["result"], "rival: a");
        assert_eq!(outcomes(&task), ["expired", "completed"]);
        world.audit();
    }
}

/// Starts a worker and suspends it with SIGSTOP, while its command runs on and finishes.
fn stalled_owner(world: &World) -> Process {
    let exec = format!("{GATED}; : > \"$WORLD/answered\"");
    let owner = world.worker("owner", &exec, &LEASE);
    world.until_runs(1);
    owner.signal(libc::SIGSTOP);
    world.raise("go-owner");
    world.until_raised("answered");
    owner
}

#[test]
fn a_stalled_owner_that_comes_back_after_a_takeover_is_refused() {
    let world = World::with(json!([job("a")]));
    let owner = stalled_owner(&world);
    let rival = world.worker("rival", GATED, &["--drain"]);
    world.until_runs(2);

    owner.signal(libc::SIGCONT);
    owner.until_logged("it is kept in");
    assert_has(world.stored("owner", "kept"), &["owner: a"]);
    assert_eq!(world.task("a")["assigned_to"], "rival");

    world.raise("go");
    rival.wait().ok();
    let task = world.task("a");
    assert_eq!(task["result"], "rival: a");
    assert_eq!(outcomes(&task), ["expired", "completed"]);
    world.audit();
}

#[test]
fn a_late_result_is_accepted_if_nobody_has_claimed_the_task_again() {
    let world = World::with(json!([job_with("a", json!({"max_retries": 0}))]));
    let owner = stalled_owner(&world);
    world.drain_as("rival", QUICK);
    assert_eq!(world.task("a")["state"], "failed");

    owner.signal(libc::SIGCONT);
    let task = world.until_state("a", "completed");
    assert_eq!(task["result"], "owner: a");
    assert_eq!(world.lines("runs"), ["a"]);
    world.audit();
}

#[test]
fn a_cancel_a_time_out_a_crash_and_a_failure_each_free_the_task() {
    let once = |id, seconds| job_with(id, json!({"max_retries": 0, "timeout_seconds": seconds}));
    let world = World::with(json!([
        once("cancelled", 600),
        once("slow", 1),
        once("failing", 600),
        once("crashed", 600),
    ]));
    let exec = format!("[ $GITCREW_TASK_ID = failing ] && exit 3; {GATED}");
    let worker = world.worker("w", &exec, &LEASE);
    world.until_runs(1);
    world.run(&["cancel", "cancelled"]).ok();
    until("the last task runs", || {
        world.lines("runs").pop().filter(|id| id == "crashed")
    });
    crash(worker);
    world.drain_as("rival", QUICK);

    assert_has(last_error(&world.task("slow")), &["timed out"]);
    assert_has(last_error(&world.task("failing")), &["exited with 3"]);
    assert_has(last_error(&world.task("crashed")), &["stayed silent"]);
    let ids = ["cancelled", "slow", "failing", "crashed"];
    world
        .run(&["edit", "slow", "--set", "timeout_seconds=600"])
        .ok();
    for id in ids {
        assert!(world.task(id)["claim"].is_null(), "{id} is still claimed");
        world.run(&["retry", id]).ok();
    }
    world.drain_as("rival", QUICK);
    for id in ids {
        assert_eq!(world.task(id)["state"], "completed", "{id}");
    }
    world.audit();
}

#[test]
fn a_claim_that_was_acknowledged_a_whole_lease_late_is_checked_before_it_starts() {
    let world = World::with(json!([job("a")]));
    let late = r#"if [ "$verb" = push ]; then git "$@"; code=$?; await release; exit $code; fi"#;
    let mut command = world.work_command("owner", QUICK, &["--drain", "--lease", "1s"]);
    let owner = Process::start(command.env("PATH", world.path_with_git("owner", late)));
    world.until_state("a", "assigned");
    world.drain_as("rival", QUICK);

    world.raise("release");
    owner.wait().ok();
    assert_eq!(world.task("a")["result"], "rival: a");
    assert_eq!(world.lines("runs"), ["a"], "a completed task was started");
}
