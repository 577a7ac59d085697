//! The real writer and worker over the in-memory store, in virtual time, under seeded faults.
//!
//! Safety is checked at every commit and every start. Then the faults stop, and everything that
//! can run must finish. A seed replays its run exactly.

mod accounts;
mod checker;
mod checks;
mod code;
mod diary;
mod fleet;
mod flows;
mod imports;
mod link;
mod machine;
mod models;
mod people;
mod tests;
mod year;

use std::collections::VecDeque;
use std::sync::atomic::AtomicI64;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::format::ids::Revision;
use crate::format::sabotage::{REMOVED, Safeguard};
use crate::store::Push;
use crate::store::memory::Hub;
use checker::Checker;
use machine::Machine;

const LEASE: Duration = Duration::from_secs(8);
const POLL: Duration = Duration::from_secs(2);
/// Long enough for a paused worker's longest waits, and for the slowest calendar to reach the end of a
/// backoff that the fastest one set. That matters for a message's task, which only its recipient can run.
const TIME_TO_FINISH: Duration = Duration::from_secs((4 + 12) * 3600);
/// The simulated host refuses any push that contains this text.
const POISON: &str = "POISON";

/// A safeguard to remove from the protocol, to show that the simulation notices its absence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Mutation {
    #[default]
    None,
    Remove(Safeguard),
    /// Every worker draws the same tokens, instance and commit ids.
    NoUniqueness,
}

/// Everything that the machines share.
struct World {
    hub: Hub,
    began: Instant,
    /// Seconds by which every calendar has been put forward.
    leap: AtomicI64,
    mutation: Mutation,
    state: Mutex<State>,
}

struct State {
    random: fastrand::Rng,
    weather: Weather,
    checker: Checker,
    /// The next pushes' answers, where a test dictates them.
    scripted: VecDeque<Push>,
}

/// The rate of each fault. Each run draws its own mix, so that common faults don't hide rare ones.
#[derive(Clone, Copy, Default)]
struct Weather {
    lost_requests: f64,
    lost_replies: f64,
    late_pushes: f64,
    crashes: f64,
    failures: f64,
    refuses_pushes_until: Duration,
}

/// The outcome of a run that passed.
#[derive(Debug, PartialEq, Eq)]
struct Run {
    tip: Option<Revision>,
    tally: checker::Tally,
}

impl World {
    fn new(random: fastrand::Rng, weather: Weather, mutation: Mutation) -> Arc<Self> {
        let state = State {
            random,
            weather,
            checker: Checker::default(),
            scripted: VecDeque::new(),
        };
        Arc::new(Self {
            hub: Hub::default(),
            began: Instant::now(),
            leap: AtomicI64::new(0),
            mutation,
            state: Mutex::new(state),
        })
    }

    fn calm(seed: u64) -> Arc<Self> {
        Self::new(
            fastrand::Rng::with_seed(seed),
            Weather::default(),
            Mutation::None,
        )
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn now(&self) -> Duration {
        self.began.elapsed()
    }

    fn chance(&self, of: impl FnOnce(&Weather) -> f64) -> bool {
        let mut state = self.state();
        state.random.f64() < of(&state.weather)
    }

    fn below(&self, bound: usize) -> usize {
        self.state().random.usize(..bound)
    }

    /// A random duration up to `longest`, and usually much shorter.
    fn span(&self, longest: Duration) -> Duration {
        longest.mul_f64(self.state().random.f64().powi(2))
    }

    /// Runs the checker on the commits that the hub has accepted since the last audit.
    fn audit(&self) {
        self.state().checker.audit(&self.hub.history(), self.now());
    }
}

fn run(seed: u64, mutation: Mutation) -> Result<Run, String> {
    REMOVED.set(if let Mutation::Remove(safeguard) = mutation {
        Some(safeguard)
    } else {
        None
    });
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    runtime
        .block_on(simulate(seed, mutation))
        .map_err(|why| format!("seed {seed}: {why}"))
}

async fn simulate(seed: u64, mutation: Mutation) -> Result<Run, String> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut rate = |most: f64| {
        if random.bool() {
            random.f64() * most
        } else {
            0.0
        }
    };
    let weather = Weather {
        lost_requests: rate(0.15),
        lost_replies: rate(0.3),
        late_pushes: rate(0.15),
        crashes: rate(0.03),
        failures: rate(0.4),
        ..Weather::default()
    };
    let world = World::new(random, weather, mutation);
    people::fill_queue(&world);
    // The other runs keep a queue of format version 1.
    let has_batch = seed.is_multiple_of(3);
    if has_batch && world.below(2) == 0 {
        people::push_summary(&world);
    }
    if seed % 8 == 7 {
        people::limit_jobs(&world);
    }

    if seed % 5 == 1 {
        checks::push_tasks(&world);
    }
    let has_code = seed % 7 == 2;
    if has_code {
        code::push_tasks(&world);
    }
    // Twins share an agent id and a calendar, so only randomness tells their commits apart.
    let twins = world.below(4) == 0;
    let machines: Vec<_> = (0..2 + world.below(3))
        .map(|number| Machine::boot(&world, number, twins))
        .collect();
    let has_run = seed % 11 == 3;
    // A run must get to its end before it can be changed.
    let storm_ends =
        Duration::from_secs((10 + world.below(35) as u64) * if has_run { 8 } else { 1 });
    while world.now() < storm_ends {
        sleep(world.span(Duration::from_secs(5))).await;
        if !has_run || world.below(8) == 0 {
            strike(&world, &machines);
        } else if world.below(3) == 0 {
            tokio::spawn(flows::start_or_change(world.clone()));
        }
        if has_batch && world.below(4) == 0 {
            tokio::spawn(people::add_table(world.clone()));
        }
        if seed % 6 == 4 && world.below(2) == 0 {
            tokio::spawn(imports::import_or_release(world.clone()));
        }
        if has_code && world.below(4) == 0 {
            tokio::spawn(people::revise_or_clean(world.clone()));
        }
        world.state().checker.verdict()?;
    }

    world.state().weather = Weather::default();
    machines.iter().for_each(|machine| machine.heal());
    people::repair_files(&world);
    people::end_schedule(&world);
    come_to_rest(&world, &machines).await?;
    // In the storm, a run seldom rests for long enough that an answer can come back.
    for _ in 0..if has_run { 3 } else { 0 } {
        tokio::spawn(flows::redo(world.clone()));
        come_to_rest(&world, &machines).await?;
    }
    if has_run {
        tokio::spawn(flows::correct_items(world.clone()));
        come_to_rest(&world, &machines).await?;
    }
    let tally = world.state().checker.conclude()?;
    Ok(Run {
        tip: world.hub.history().tip.clone(),
        tally,
    })
}

async fn come_to_rest(world: &Arc<World>, machines: &[Arc<Machine>]) -> Result<(), String> {
    let began = world.now();
    let is_done = || {
        world.state().checker.is_settled() && machines.iter().all(|machine| machine.has_delivered())
    };
    // Pushes and commands from the faulty phase may still be in flight, so the queue must also stay settled.
    let mut quiet_since = (world.now(), world.hub.history().accepted.len());
    while world.now() < quiet_since.0 + link::LATEST_PUSH + LEASE {
        sleep(POLL).await;
        machines.iter().for_each(|machine| machine.accept_rewind());
        people::lift_holds(world);
        if world.state().checker.waiting().is_some() {
            people::approve_results(world);
        }
        world.state().checker.verdict()?;
        let commits = world.hub.history().accepted.len();
        if !is_done() || commits != quiet_since.1 {
            quiet_since = (world.now(), commits);
        }
        if world.now() > began + TIME_TO_FINISH {
            return Err(format!(
                "the queue never came to rest: {}",
                world.state().checker.describe_unfinished()
            ));
        }
    }
    Ok(())
}

fn strike(world: &Arc<World>, machines: &[Arc<Machine>]) {
    let machine = &machines[world.below(machines.len())];
    let until = world.now() + world.span(LEASE * 4);
    match world.below(41) {
        0..=2 => machine.crash(),
        3..=5 => machine.stall(until),
        6..=8 => machine.cut_off(until),
        9 => machines.iter().for_each(|machine| machine.cut_off(until)),
        10..=11 => world.state().weather.refuses_pushes_until = until,
        12..=13 => machine.signal(world.below(2) == 0),
        14 => rewind(world),
        15..=23 => people::edit_by_hand(world),
        24..=25 => people::push_message(world, &machine.agent),
        26..=27 => drop(tokio::spawn(people::send(
            world.clone(),
            machine.agent.clone(),
        ))),
        28..=30 => machine.sleep(until + LEASE),
        31..=32 => drop(tokio::spawn(people::pause_or_resume(world.clone()))),
        _ => drop(tokio::spawn(people::run_command(world.clone()))),
    }
}

/// The host is restored from a backup.
fn rewind(world: &World) {
    let steps = 1 + world.below(4);
    let mut history = world.hub.history();
    let Some(older) = history.ancestry(history.tip.as_ref()).nth(steps).cloned() else {
        return;
    };
    history.tip = Some(older.clone());
    drop(history);
    world.state().checker.rewound(&older);
}
