//! `gitcrew simulate`

mod timeline;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use super::options;
use crate::cli::context::Context;
use crate::cli::engine::{EngineArgs, Grant, Reloader, Source};
use crate::cli::{logging, output, usage};
use crate::clock::Clock;
use crate::format::agenda::signal::NORMAL;
use crate::format::agenda::zone;
use crate::format::text;
use crate::ops::messages::Message;
use crate::ops::{self, Author};
use crate::queue::{Queue, init};
use crate::scenario::fast_forward::{self, FastClock};
use crate::worker::{self, TEAM, Terms, Worker};
use timeline::Timeline;

const LOOK: Duration = Duration::from_millis(10);

#[derive(clap::Args)]
#[command(after_help = "\
The whole team works on a scratch copy, and the queue itself is only read. The calendar jumps whenever
everyone is idle. The model, the tools and the money are real, and the queue's own ledger records none
of it. A budget that you have set applies to each simulated day, and the default one to all of them
together. Tasks on code are left out.

Examples:
  gitcrew simulate --days 3 --model PROVIDER/NAME --tools --send ceo=\"A landing page for our tea\"
  gitcrew simulate --days 7 --start \"2027-01-04 08:00\" --exec cat --dir week")]
pub(in crate::cli) struct Args {
    /// How many days of 24 hours to run
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=366))]
    days: u16,
    /// When it begins, in the team's time zone unless it names one [default: now]
    #[arg(long, value_name = "TIME")]
    start: Option<String>,
    /// A message for an agent at the start; repeat for more
    #[arg(long, value_name = "AGENT=TEXT", value_parser = options::assignment)]
    send: Vec<(String, String)>,
    /// Stand in for you: answer every question with this, and approve every result [default: they wait]
    #[arg(long, value_name = "TEXT")]
    answer: Option<String>,
    /// Where to keep the copy, as hub.git [default: a new temporary folder]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// How many tasks to run at once [default: 4]
    #[arg(long, value_name = "N")]
    slots: Option<usize>,
    /// A worker.toml, of which the executors, tools and computer count
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    engine: EngineArgs,
}

/// Advances the simulated calendar whenever the team is idle.
struct Driver<'a> {
    queue: &'a Queue,
    clock: &'a FastClock,
    terms: watch::Receiver<Terms>,
    end: Timestamp,
    answer: Option<String>,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let source = Source {
        is_stdio: false,
        file: args.config,
        flags: args.engine,
        can: Vec::new(),
    };
    let mut config = source.read()?;
    // Only the queue is copied, so the simulation must not touch the real code repositories.
    config.repos.clear();
    let slots = args
        .slots
        .or(config.slots)
        .unwrap_or(super::work::TEAM_SLOTS);
    let grant = Grant::build(config, None).await?;
    let real = context.open().await?;
    let snapshot = real.snapshot();
    if snapshot.team.roles().next().is_none() {
        bail!(
            "it runs a team, and this queue has no active role; `gitcrew init --team company` adds some"
        );
    }
    let own = snapshot
        .team
        .roles()
        .find_map(|role| role.hours.zone.clone());
    let (zone, now) = (own.unwrap_or(TimeZone::UTC), real.clock().calendar());
    let start = args.start.as_deref().map(|start| {
        zone::when(&format!("{start} 00:00"), &zone, now).or_else(|_| zone::when(start, &zone, now))
    });
    let start = start
        .transpose()
        .map_err(|why| usage(format!("--start: {why}")))?
        .unwrap_or(now);
    let end = start.checked_add(SignedDuration::from_hours(24 * i64::from(args.days)))?;

    let clock = Arc::new(FastClock::starting(start));
    let queue = copy(&real, args.dir.as_deref(), clock.clone()).await?;
    let released = ops::simulate::prepare(&queue, args.start.is_some().then_some(start)).await?;
    if released > 0 {
        let tasks = text::count(released, "task");
        output::note(&format!("In the copy, the claims on {tasks} are released."));
    }
    let mut timeline = Timeline::new(&queue, zone, start, context.json);
    for (to, text) in &args.send {
        let message = Message {
            from: Author::Person,
            to,
            text,
            priority: NORMAL,
        };
        ops::messages::send(&queue, message).await?;
    }
    logging::only_warnings();
    let reloader = Reloader::new(source, grant, &queue)?;
    let (router, terms) = reloader.subscribe();
    let mut worker = Worker::new(&queue, TEAM).slots(slots);
    (worker.agents, worker.terms) = (Vec::new(), terms.clone());
    worker.check().map_err(usage)?;
    let driver = Driver {
        queue: &queue,
        clock: &clock,
        terms,
        end,
        answer: args.answer,
    };
    let (stop, mut interrupts) = (worker.stop_handle(), signal(SignalKind::interrupt())?);
    let working = worker.run(router);
    tokio::pin!(working);
    let driven = tokio::select! {
        worked = &mut working => return Err(worked.err().map_or(anyhow!("the worker stopped"), Into::into)),
        driven = driver.drive(&mut timeline) => driven,
        _ = interrupts.recv() => Err(anyhow!("interrupted")),
        () = reloader.tend_computers(&[]) => Ok(()),
    };
    match driven {
        Ok(()) => stop.finish(),
        Err(_) => stop.release(),
    }
    let worked = working.await;
    reloader.shut_down().await;
    // The cost is reported even if the simulation failed.
    let trouble = driven.and(worked.map_err(Into::into)).err();
    timeline.catch_up().await?;
    timeline.conclude(clock.calendar().min(end), trouble.as_ref());
    trouble.map_or(Ok(ExitCode::SUCCESS), Err)
}

/// Creates a scratch queue with the files of `real` and no history.
async fn copy(real: &Queue, dir: Option<&Path>, clock: Arc<FastClock>) -> Result<Queue> {
    let dir = match dir {
        Some(dir) => std::path::absolute(dir)?,
        None => tempfile::Builder::new()
            .prefix("gitcrew-simulate-")
            .tempdir()?
            .keep(),
    };
    let hub = dir.join("hub.git");
    if !init::is_vacant(&hub) {
        bail!(
            "{} already holds a copy; give another --dir, or remove that folder",
            dir.display()
        );
    }
    let queue = init::copy(real, &hub, dir.join("state"), clock).await;
    queue.with_context(|| dir.display().to_string())
}

impl Driver<'_> {
    async fn drive(&self, timeline: &mut Timeline<'_>) -> Result<()> {
        let first = self.queue.snapshot();
        loop {
            timeline.catch_up().await?;
            let (snapshot, now) = (self.queue.snapshot(), self.clock.calendar());
            if now >= self.end {
                return Ok(());
            }
            // A paused worker (after a bad key, say) would wait for ever. Someone is watching, so fail.
            if let Some(why) = timeline.new_pause(&snapshot) {
                bail!("the worker is paused: {why}");
            }
            if let Some(cap) = ops::simulate::spent_default_budget(&first, &snapshot) {
                bail!(
                    "the simulation has spent {cap}, the default budget; `gitcrew budget --day USD` sets one that each simulated day may spend"
                );
            }
            if let Some(answer) = &self.answer {
                ops::simulate::stand_in(self.queue, answer).await?;
            }
            let claimants = worker::team(&snapshot, &self.terms.borrow());
            if fast_forward::is_idle(&snapshot, claimants, now)
                && snapshot.revision == self.queue.snapshot().revision
            {
                let next = fast_forward::next(&snapshot, now).filter(|next| *next < self.end);
                let Some(next) = next else {
                    // The clock doesn't jump to the end, or the worker would start whatever is due just then.
                    timeline.ran_until(self.end);
                    return Ok(());
                };
                self.clock.jump(next);
                self.queue.wake();
            } else {
                tokio::time::sleep(LOOK).await;
            }
        }
    }
}
