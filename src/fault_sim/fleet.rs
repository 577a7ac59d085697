//! Tests of fleets that compete for the branch, with clocks hours apart and no faults. Most are
//! limited to six pushes a minute.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use jiff::SignedDuration;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::link::Link;
use super::{World, people};
use crate::attempt::{Attempt, Executor, Failure};
use crate::format::finished::Finished;
use crate::format::ids::{Instance, Random, Token};
use crate::format::record::State;
use crate::format::task::Task;
use crate::queue::Queue;
use crate::worker::outbox::{Adopted, Outbox};
use crate::worker::{StopHandle, Worker};

const MINUTE: Duration = Duration::from_secs(60);

/// Stands in for every worker's executor and outbox. A task's input is how many seconds it takes.
#[derive(Clone)]
pub(super) struct Fleet {
    pub(super) world: Arc<World>,
    /// How many tasks each agent has run.
    runs: Arc<Mutex<BTreeMap<String, usize>>>,
}

impl Fleet {
    pub(super) fn new(seed: u64, tasks: impl IntoIterator<Item = Value>) -> Self {
        let world = World::calm(seed);
        let file = |(number, task): (usize, Value)| {
            (format!("tasks/{number:04}.json"), Some(task.to_string()))
        };
        let settings = (
            "gitcrew.json".to_owned(),
            Some(json!({"pushes_per_minute": 6}).to_string()),
        );
        people::push(
            &world,
            tasks
                .into_iter()
                .enumerate()
                .map(file)
                .chain([settings])
                .collect(),
        );
        Self {
            world,
            runs: Arc::default(),
        }
    }

    pub(super) async fn open(&self) -> Queue {
        let skew = SignedDuration::from_secs(self.world.below(12 * 3600) as i64 - 6 * 3600);
        let random = Random::seeded(self.world.state().random.u64(..));
        Link::open(&self.world, skew, random).await.unwrap()
    }

    async fn hire(&self, workers: usize, slots: usize) -> Vec<StopHandle> {
        let mut handles = Vec::new();
        for number in 0..workers {
            let queue = self.open().await;
            let worker = Worker::new(&queue, format!("w{number}"))
                .can(["*"])
                .slots(slots);
            handles.push(worker.stop_handle());
            self.start(worker, &queue);
        }
        handles
    }

    fn start(&self, worker: Worker, queue: &Queue) {
        let instance = Instance(queue.random_id());
        tokio::spawn(worker.run_with(self.clone(), instance, Arc::new(self.clone())));
    }

    pub(super) async fn drain(&self) {
        while !self.world.state().checker.is_settled() {
            assert!(self.world.now() < MINUTE * 600, "the queue never drained");
            sleep(Duration::from_secs(1)).await;
        }
        let tally = self.world.state().checker.conclude().unwrap();
        assert_eq!(tally.takeovers, 0, "a lease was lost");
    }

    pub(super) async fn tasks(&self, state: State) -> Vec<Task> {
        let tasks = self.open().await.tasks().await.unwrap();
        tasks
            .into_iter()
            .filter(|task| task.state == state)
            .collect()
    }

    /// The most pushes, or renewals alone, in any `window`.
    fn most_pushes(&self, window: Duration, only_renewals: bool) -> usize {
        let pushes = self.world.state().checker.pushes.clone();
        let counted = pushes
            .iter()
            .filter(|(_, is_renewal)| *is_renewal || !only_renewals);
        let times: Vec<_> = counted.map(|(time, _)| *time).collect();
        let from = |start: &Duration| {
            times
                .iter()
                .filter(|time| (*start..*start + window).contains(time))
                .count()
        };
        times.iter().map(from).max().unwrap_or(0)
    }
}

impl Executor for Fleet {
    async fn execute(&self, attempt: &Attempt) -> Result<String, Failure> {
        let task = attempt.task();
        let token = &task.claim.as_ref().unwrap().token;
        self.world.state().checker.started(token, self.world.now());
        sleep(Duration::from_secs(task.input().parse().unwrap())).await;
        let mut runs = self.runs.lock().unwrap();
        *runs.entry(attempt.agent().to_owned()).or_default() += 1;
        Ok(format!("{} {token}", task.input()))
    }
}

#[async_trait]
impl Outbox for Fleet {
    async fn begin(&self, _: &Token, _: bool) -> io::Result<()> {
        Ok(())
    }

    async fn save(&self, finished: &Arc<Finished>) -> io::Result<()> {
        self.world.state().checker.saved(finished);
        Ok(())
    }

    async fn remove(&self, _: &Token) {}

    async fn keep(&self, finished: &Arc<Finished>, why: &str) -> io::Result<String> {
        panic!("the result of {} was refused: {why}", finished.id)
    }

    async fn adopt(&self) -> Adopted {
        Adopted::default()
    }

    async fn forget(&self, _: &Instance) {}

    async fn retire(&self) {}
}

fn taking(seconds: usize) -> Value {
    json!({"type": "job", "input": seconds, "timeout_seconds": 86_400})
}

#[tokio::test(start_paused = true)]
#[ignore = "takes about a minute"]
async fn forty_busy_workers_keep_to_the_rate_and_lose_no_lease() {
    let fleet = Fleet::new(1, (0..400).map(|number| taking(120 + number * 37 % 600)));
    fleet.hire(40, 1).await;
    fleet.drain().await;
    let (pushes, minutes) = (
        fleet.world.state().checker.pushes.len(),
        fleet.world.now().div_duration_f64(MINUTE),
    );
    let most = fleet.most_pushes(MINUTE * 10, false);
    println!("{pushes} pushes in {minutes:.0} minutes; at most {most} in any ten");
    assert!(most <= 60, "{most} pushes in ten minutes");
    assert_eq!(
        fleet.runs.lock().unwrap().len(),
        40,
        "a worker never had a turn"
    );
}

#[tokio::test(start_paused = true)]
#[ignore = "takes about a minute"]
async fn the_renewals_of_forty_workers_on_long_tasks_use_at_most_half_of_the_rate() {
    let fleet = Fleet::new(2, (0..40).map(|_| taking(2 * 3600)));
    fleet.hire(40, 1).await;
    fleet.drain().await;
    let (most, renewals) = (
        fleet.most_pushes(MINUTE * 10, false),
        fleet.most_pushes(MINUTE * 40, true),
    );
    println!("at most {most} pushes in ten minutes, and {renewals} renewals in forty");
    assert!(
        most <= 60 && (40..=120).contains(&renewals),
        "{most}, {renewals}"
    );
}

#[tokio::test(start_paused = true)]
#[ignore = "full size, since a short run is mostly its start and its end"]
async fn three_workers_of_four_slots_on_five_second_tasks_stay_busy() {
    let fleet = Fleet::new(3, (0..2_000).map(|_| taking(5)));
    fleet.hire(3, 4).await;
    fleet.drain().await;
    // From the workers' start until the last result has landed.
    let busy = Duration::from_secs(2_000 * 5).div_duration_f64(fleet.world.now() * 12);
    let most = fleet.most_pushes(MINUTE, false);
    println!(
        "{:.0}% busy; at most {most} pushes in a minute",
        busy * 100.0
    );
    assert!(busy >= 0.8 && most <= 6, "{busy}, {most}");
}

/// A task whose input is 0 adds 4 KB to its checkpoint each second, for as many seconds as its `turns`.
struct Talker(Fleet);

impl Executor for Talker {
    async fn execute(&self, attempt: &Attempt) -> Result<String, Failure> {
        let turns = attempt.task().field("turns").and_then(|it| it.as_u64());
        for turn in 1..=turns.unwrap_or(0) as usize {
            attempt.checkpoint(vec![b'x'; 4_000 * turn])?;
            sleep(Duration::from_secs(1)).await;
        }
        self.0.execute(attempt).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_growing_checkpoint_skips_most_commits_and_is_never_a_renewal_late() {
    let mut talker = taking(0);
    talker["turns"] = json!(400);
    let fleet = Fleet::new(9, [talker].into_iter().chain((0..90).map(|_| taking(5))));
    people::push(
        &fleet.world,
        [("gitcrew.json".to_owned(), None)].into_iter().collect(),
    );
    let queue = fleet.open().await;
    let worker = Worker::new(&queue, "w").can(["*"]).slots(2);
    let instance = Instance(queue.random_id());
    tokio::spawn(worker.run_with(Talker(fleet.clone()), instance, Arc::new(fleet.clone())));
    let mut landed = std::collections::BTreeSet::new();
    for second in 1..400 {
        sleep(Duration::from_secs(1)).await;
        let snapshot = queue.snapshot();
        let resume = snapshot.task("tasks/0000.json").unwrap().resume.as_ref();
        let turn = resume.map_or(0, |it| it.turn);
        assert!(second <= turn + 105, "turn {turn} at {second} s");
        landed.insert(turn);
    }
    let pushes = fleet.world.state().checker.pushes.len();
    assert!(pushes > 60 && landed.len() <= 12, "{pushes}: {landed:?}");
}

#[tokio::test(start_paused = true)]
async fn a_crowd_with_no_push_rate_shares_its_pushes_among_results() {
    let fleet = Fleet::new(5, (0..240).map(|_| taking(3)));
    people::push(
        &fleet.world,
        [("gitcrew.json".to_owned(), None)].into_iter().collect(),
    );
    fleet.hire(16, 1).await;
    fleet.drain().await;
    let pushes = fleet.world.state().checker.pushes.len();
    println!("{pushes} pushes in {:?}", fleet.world.now());
    assert!(pushes < 180, "{pushes} pushes for 240 results");
    assert_eq!(fleet.runs.lock().unwrap().len(), 16);
}

#[tokio::test(start_paused = true)]
async fn a_chain_on_a_quiet_queue_uses_saved_turns() {
    let step = |n: usize| json!({"id": format!("s{n}"), "type": "job", "input": 0, "depends_on": Vec::from_iter(n.checked_sub(1).map(|n| format!("s{n}")))});
    let fleet = Fleet::new(9, (0..4).map(step));
    fleet.hire(1, 1).await;
    sleep(Duration::from_secs(10)).await;
    assert_eq!(fleet.tasks(State::Completed).await.len(), 4);
    assert!(fleet.most_pushes(MINUTE, false) <= 6);
}

#[tokio::test(start_paused = true)]
async fn a_stopping_worker_gives_its_reserve_back_with_no_attempt_spent() {
    let fleet = Fleet::new(4, (0..200).map(|_| taking(5)));
    let workers = fleet.hire(1, 2).await;
    sleep(MINUTE).await;
    assert!(fleet.tasks(State::Assigned).await.len() > 4);
    workers[0].finish();
    sleep(Duration::from_secs(8)).await;
    assert!(fleet.tasks(State::Assigned).await.is_empty());
    assert!(
        fleet
            .tasks(State::Pending)
            .await
            .iter()
            .all(|task| task.attempts.is_empty())
    );
    assert_eq!(
        fleet.tasks(State::Completed).await.len(),
        fleet.runs.lock().unwrap()["w0"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_reserve_is_given_back_when_tasks_turn_out_to_be_long() {
    let fleet = Fleet::new(5, (0..6).map(|_| taking(3600)));
    fleet.hire(3, 2).await;
    sleep(MINUTE * 5).await;
    let assigned = fleet.tasks(State::Assigned).await;
    for agent in ["w0", "w1", "w2"] {
        let is_held = |task: &&Task| task.assigned_to.as_deref() == Some(agent);
        assert_eq!(assigned.iter().filter(is_held).count(), 2, "{agent}");
    }
    assert!(assigned.iter().all(|task| task.attempts.is_empty()));
}

#[tokio::test(start_paused = true)]
async fn a_task_that_a_crash_would_fail_is_never_claimed_ahead() {
    let fleet = Fleet::new(
        6,
        (0..50).map(|_| json!({"type": "job", "input": 5, "max_retries": 0})),
    );
    fleet.hire(1, 2).await;
    for _ in 0..10 {
        sleep(Duration::from_secs(7)).await;
        assert_eq!(fleet.tasks(State::Assigned).await.len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_busy_producer_is_not_held_back_and_keeps_no_worker_from_its_turn() {
    let fleet = Fleet::new(7, []);
    let producer = fleet.open().await;
    fleet.hire(1, 4).await;
    for _ in 0..60 {
        let asked = fleet.world.now();
        producer.add(taking(1)).await.unwrap();
        assert!(fleet.world.now() - asked < Duration::from_secs(5));
        sleep(Duration::from_secs(4)).await;
    }
    assert!(fleet.tasks(State::Completed).await.len() > 45);
}

#[tokio::test(start_paused = true)]
async fn an_idle_worker_polls_less_and_less_often_and_still_finds_a_task() {
    let fleet = Fleet::new(8, []);
    fleet.hire(1, 1).await;
    let mut fetches = Vec::new();
    for wait in [MINUTE / 2, MINUTE * 10, MINUTE * 10] {
        sleep(wait).await;
        fetches.push(std::mem::take(
            &mut fleet.world.state().checker.tally.fetches,
        ));
    }
    assert!(
        fetches[0] >= 9 && (20..=27).contains(&fetches[2]),
        "{fetches:?}"
    );
    people::push(
        &fleet.world,
        vec![("tasks/late.json".to_owned(), Some(taking(60).to_string()))],
    );
    sleep(Duration::from_secs(33)).await;
    assert_eq!(fleet.tasks(State::Assigned).await.len(), 1);
}

/// How long a commit of so many files takes to build.
const SLOW_BY_SIZE: fn(u32) -> Duration = |files| Duration::from_millis(500) * files;
const ALWAYS_SLOW: fn(u32) -> Duration = |_| Duration::from_secs(4);

/// Runs a slow worker with no push rate, next to a quick worker that always has something to push.
async fn a_slow_worker_keeps_its_lease(
    seeds: Range<u64>,
    slots: usize,
    build_time: fn(u32) -> Duration,
) {
    for seed in seeds {
        let long = (0..slots).map(|_| json!({"type": "long", "input": 10}));
        let fleet = Fleet::new(seed, long.chain((0..300).map(|_| taking(0))));
        people::push(&fleet.world, vec![("gitcrew.json".to_owned(), None)]);
        let random = Random::seeded(seed);
        let slow = Link::open_on(build_time, &fleet.world, SignedDuration::ZERO, random);
        let slow = slow.await.unwrap();
        let worker = Worker::new(&slow, "slow").can(["long"]).slots(slots);
        fleet.start(worker.lease(MINUTE), &slow);
        while fleet.tasks(State::Assigned).await.is_empty() {}
        let quick = fleet.open().await;
        fleet.start(Worker::new(&quick, "quick").can(["job"]), &quick);
        fleet.drain().await;
        assert_eq!(fleet.runs.lock().unwrap()["slow"], slots);
    }
}

#[tokio::test(start_paused = true)]
async fn a_worker_whose_commits_are_too_large_to_win_renews_alone() {
    a_slow_worker_keeps_its_lease(0..1, 32, SLOW_BY_SIZE).await;
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_is_too_slow_to_win_even_a_renewal_is_given_room() {
    a_slow_worker_keeps_its_lease(0..1, 1, ALWAYS_SLOW).await;
}

#[tokio::test(start_paused = true)]
#[ignore = "full size"]
async fn slow_workers_keep_their_leases_under_more_seeds() {
    a_slow_worker_keeps_its_lease(1..3, 32, SLOW_BY_SIZE).await;
    a_slow_worker_keeps_its_lease(1..3, 1, ALWAYS_SLOW).await;
}
