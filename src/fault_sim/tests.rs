//! Runs seeds, and shows that the simulation can fail.

use std::ops::Range;
use std::sync::Mutex;
use std::time::Duration;

use jiff::SignedDuration;
use tokio::time::sleep;

use super::checker::Tally;
use super::link::{self, Link};
use super::machine::Machine;
use super::{LEASE, Mutation, World, people, run};
use crate::format::finished::{Finished, Product, Verdict};
use crate::format::ids::{Instance, Random};
use crate::format::sabotage::{REMOVED, Safeguard};
use crate::queue::ErrorKind;
use crate::rules::Operation;
use crate::rules::lifecycle::steer::{Action, Selection};
use crate::store::Push;
use crate::worker::by_hand;

/// Runs the seeds on every core. Each run has a runtime and a clock of its own.
fn run_all(seeds: Range<u64>) -> Vec<Tally> {
    let seeds = Mutex::new(seeds);
    let next_seed = || seeds.lock().unwrap().next();
    let run_some = || {
        let runs = std::iter::from_fn(next_seed).map(|seed| {
            run(seed, Mutation::None)
                .map(|run| run.tally)
                .inspect_err(|why| eprintln!("{why}"))
        });
        Vec::from_iter(runs)
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let runs = std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..cores).map(|_| scope.spawn(run_some)));
        Vec::from_iter(threads.into_iter().flat_map(|it| it.join().unwrap()))
    });
    runs.into_iter().collect::<Result<_, _>>().unwrap()
}

/// How often each hard case came up in all the runs together.
fn totals(tallies: &[Tally]) -> [(&'static str, usize); 35] {
    let total = |of: fn(&Tally) -> usize| tallies.iter().map(of).sum();
    [
        ("commits", total(|tally| tally.commits)),
        ("results", total(|tally| tally.results)),
        ("crashes", total(|tally| tally.crashes)),
        ("lost replies", total(|tally| tally.lost_replies)),
        ("takeovers", total(|tally| tally.takeovers)),
        ("late results accepted", total(|tally| tally.late_results)),
        ("results kept locally", total(|tally| tally.kept_results)),
        ("pauses after a rewind", total(|tally| tally.rewind_pauses)),
        ("tasks archived", total(|tally| tally.archived)),
        ("resumed checkpoints", total(|tally| tally.resumed)),
        ("subtasks", total(|tally| tally.subtasks)),
        ("suspensions ended", total(|tally| tally.suspensions_ended)),
        ("approvals", total(|tally| tally.approvals)),
        ("rejections", total(|tally| tally.rejections)),
        ("scheduled runs", total(|tally| tally.scheduled_runs)),
        ("messages delivered", total(|tally| tally.messages)),
        ("sleeps", total(|tally| tally.sleeps)),
        ("pauses", total(|tally| tally.pauses)),
        ("tasks removed", total(|tally| tally.removals)),
        ("summaries", total(|tally| tally.summaries)),
        ("rows dropped", total(|tally| tally.rows_dropped)),
        ("verdicts", total(|tally| tally.verdicts)),
        ("reopenings", total(|tally| tally.reopenings)),
        ("tasks skipped", total(|tally| tally.skips)),
        ("containers completed", total(|tally| tally.containers)),
        (
            "tasks closed at their source",
            total(|tally| tally.closed_at_source),
        ),
        ("holds lifted", total(|tally| tally.holds_lifted)),
        (
            "stale answers that stood again",
            total(|tally| tally.restored),
        ),
        ("items kept", total(|tally| tally.items_kept)),
        (
            "edits by hand followed",
            total(|tally| tally.edits_followed),
        ),
        ("upgrades", total(|tally| tally.upgrades)),
        ("tasks run alone", total(|tally| tally.runs_alone)),
        ("charges grown", total(|tally| tally.charges_grown)),
        ("charges used up", total(|tally| tally.charges_used_up)),
        (
            "reports after a lost claim",
            total(|tally| tally.reports_after_a_loss),
        ),
    ]
}

/// Tries seeds from `first_seed` until one fails with `words`. Pass the seed that last caught the
/// mutation, which saves time until the simulation changes.
#[track_caller]
fn assert_caught(mutation: Mutation, words: &str, first_seed: u64) {
    let is_caught = |seed: &u64| run(*seed, mutation).is_err_and(|why| why.contains(words));
    let seed = (first_seed..first_seed + 2_000).find(is_caught);
    let seed = seed.unwrap_or_else(|| panic!("{mutation:?} went unnoticed"));
    println!("{mutation:?} was caught by seed {seed}");
}

#[test]
fn the_promises_hold_and_every_hard_case_comes_up() {
    for (case, count) in totals(&run_all(0..40)) {
        assert!(count > 0, "no run had any {case}");
    }
}

/// `GITCREW_SEEDS=7..8` replays one seed.
#[test]
#[ignore = "takes several minutes"]
fn the_promises_hold_for_many_seeds() {
    let seeds = std::env::var("GITCREW_SEEDS").unwrap_or_else(|_| "30..1100".to_owned());
    let (from, to) = seeds.split_once("..").expect("GITCREW_SEEDS is FROM..TO");
    let tallies = run_all(from.parse().unwrap()..to.parse().unwrap());
    assert!(!tallies.is_empty());
    println!("{} seeds passed: {:?}", tallies.len(), totals(&tallies));
}

/// A push is lost and its repeat is refused, but the first can still arrive.
#[tokio::test(start_paused = true)]
async fn a_command_that_may_still_land_is_not_reported_as_refused() {
    let world = World::calm(0);
    world.state().scripted = [
        Push::Unknown(link::unreachable()),
        Push::Refused("no".to_owned()),
    ]
    .into();
    let queue = Link::open(&world, SignedDuration::ZERO, Random::seeded(0))
        .await
        .unwrap();
    let added = queue.add(serde_json::json!({"type": "job"})).await;
    assert_eq!(added.unwrap_err().kind(), ErrorKind::Unconfirmed);
}

#[tokio::test(start_paused = true)]
async fn a_result_is_in_a_commit_though_its_task_is_retried_at_once() {
    let world = World::calm(0);
    let queue = Link::open(&world, SignedDuration::ZERO, Random::seeded(0))
        .await
        .unwrap();
    queue
        .add(serde_json::json!({"id": "a", "type": "job"}))
        .await
        .unwrap();
    let claimant = by_hand::claimant(&queue.snapshot(), "me", &["job".to_owned()]).unwrap();
    let claimed = by_hand::claim(&queue, claimant, Instance(queue.random_id()), None, None);
    let (task, token) = claimed.await.unwrap().unwrap();
    let finished = Finished::new(token, &task, "me", Verdict::Completed(Product::default()));
    let retry = Operation::Steer {
        action: Action::Retry { note: None },
        selection: Selection::named(vec!["a".to_owned()]),
        by: "person".to_owned(),
    };
    let commits = world.hub.history().accepted.len();
    let both = tokio::join!(
        queue.submit(Operation::Finish(finished.into())),
        queue.submit(retry)
    );
    assert!(both.0.is_ok() && both.1.is_ok());
    assert_eq!(world.hub.history().accepted.len(), commits + 2);
}

#[test]
fn an_attempt_that_was_taken_over_does_not_wait_for_money_for_ever() {
    run_all(2953..2954);
}

#[test]
fn cleaning_only_checkpoints_of_no_task_is_reported_as_done() {
    run_all(352..353);
}

#[test]
fn archiving_a_failed_task_does_not_run_its_handler_again() {
    run_all(8171..8172);
}

#[test]
fn a_merge_that_conflicts_on_its_last_attempt_is_cancelled_and_not_tried_again() {
    run_all(51123..51124);
}

#[test]
fn a_command_whose_late_push_lands_on_a_rewound_branch_is_not_repeated() {
    run_all(83730..83731);
}

#[test]
fn a_seed_replays_exactly() {
    assert_replayed(0..2);
}

#[test]
#[ignore = "full size"]
fn more_seeds_replay_exactly() {
    assert_replayed(2..10);
}

fn assert_replayed(seeds: Range<u64>) {
    for seed in seeds {
        assert_eq!(run(seed, Mutation::None), run(seed, Mutation::None));
    }
    assert_ne!(run(0, Mutation::None), run(1, Mutation::None));
}

#[test]
fn without_the_token_check_a_result_from_a_non_owner_is_caught() {
    assert_caught(
        Mutation::Remove(Safeguard::TokenCheck),
        "which its claim didn't produce",
        62,
    );
}

#[test]
fn without_uniqueness_two_winners_of_one_claim_are_caught() {
    assert_caught(Mutation::NoUniqueness, "started twice", 4);
}

#[test]
fn without_the_look_up_a_replayed_command_is_caught() {
    assert_caught(Mutation::Remove(Safeguard::LookUp), "was replayed", 65);
}

#[test]
fn with_a_refund_that_no_report_asked_for_an_uncounted_token_is_caught() {
    assert_caught(
        Mutation::Remove(Safeguard::OwnReport),
        "tokens were spent",
        2,
    );
}

#[test]
fn with_a_clock_that_ignores_sleep_a_start_on_a_lost_claim_is_caught() {
    assert_caught(
        Mutation::Remove(Safeguard::Sleep),
        "taken over long before",
        2382,
    );
}

#[test]
fn without_the_quarantine_a_neighbour_of_a_deadly_task_is_caught() {
    assert_caught(
        Mutation::Remove(Safeguard::Quarantine),
        "keeps being interrupted",
        0,
    );
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_wakes_after_its_lease_starts_none_of_what_it_had_claimed_ahead() {
    for removed in [None, Some(Safeguard::Sleep)] {
        REMOVED.set(removed);
        let world = World::calm(1);
        let task = |number| {
            (
                format!("tasks/t{number}.json"),
                Some(r#"{"type": "job", "input": "v"}"#.to_owned()),
            )
        };
        let settings = (
            "gitcrew.json".to_owned(),
            Some(r#"{"pushes_per_minute": 10}"#.to_owned()),
        );
        people::push(&world, (0..40).map(task).chain([settings]).collect());
        let laptop = Machine::boot(&world, 0, false);
        while world.state().checker.unstarted() < 3 {
            sleep(Duration::from_millis(100)).await;
        }
        laptop.sleep(world.now() + LEASE * 20);
        let _server = Machine::boot(&world, 1, false);
        sleep(LEASE * 25).await;
        let verdict = world.state().checker.verdict();
        assert_eq!(verdict.is_ok(), removed.is_none(), "{verdict:?}");
    }
}
