//! `gitcrew work`

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::OptionFuture;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use crate::cli::context::Context;
use crate::cli::engine::{self, EngineArgs, Grant, Reloader, Source, stdio};
use crate::cli::{logging, output, usage};
use crate::config::WorkerConfig;
use crate::executor::program::Link;
use crate::format::text;
use crate::queue::{ErrorKind, Location, Queue};
use crate::store::git::OnRewind;
use crate::worker::outbox::KEPT;
use crate::worker::{DENIALS, StopHandle, TEAM, Worker};

/// The agent of every worker that was given no name.
const UNNAMED: &str = "worker";
const USUAL_POLL: Duration = Duration::from_secs(3);
const SHORTEST_POLL: Duration = Duration::from_millis(50);
const LONGEST_RECONNECT: Duration = Duration::from_secs(30);
/// The default number of slots with `--team`: enough for the steps of one plan to overlap, and few
/// enough for a small provider's rate limit.
pub(super) const TEAM_SLOTS: usize = 4;

#[derive(clap::Args)]
#[group(skip)]
#[command(after_help = "\
The first Ctrl-C or SIGTERM stops claiming and lets running tasks finish for the grace period. The
second gives them back at once, with no attempt spent.

Examples:
  gitcrew work --can chat --model PROVIDER/NAME --env-file .env
  gitcrew work --can '*' --model qwen3 --base-url http://localhost:8080/v1
  gitcrew work --can research --model PROVIDER/NAME --tools
  gitcrew work --can code --preset codex --config worker.toml
  gitcrew work --agent counter --can count --exec 'wc -w' --slots 8 --drain
  gitcrew work --team --model PROVIDER/NAME
  gitcrew work --config worker.toml")]
pub(in crate::cli) struct Work {
    #[command(flatten)]
    args: Args,
    /// The program that started this worker, in JSON lines over stdin and stdout. With `control`, that
    /// program only stops the worker
    #[arg(long, value_name = "USE", num_args = 0..=1, default_missing_value = "tasks", help_heading = "What does the work")]
    stdio: Option<Stdio>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Stdio {
    Tasks,
    Control,
}

/// The flags that `serve` has too.
#[derive(clap::Args)]
#[group(skip)]
pub(in crate::cli) struct Args {
    /// The name to work under: an id or a role's alias, or several, as in copy,editing [default: worker]
    #[arg(long, value_name = "ID")]
    agent: Vec<String>,
    /// Work as every role in agents/, also one that is pushed later
    #[arg(long, conflicts_with = "agent")]
    team: bool,
    /// The task types to take, as in search,analyze or '*' [default: the role's, or the agent's in agents.json]
    #[arg(long, value_name = "TYPES")]
    can: Vec<String>,
    /// Take only the tasks of this group
    #[arg(long)]
    group: Option<String>,
    /// How many tasks to run at once [default: 1 for each agent, or 4 with --team]
    #[arg(long, value_name = "N")]
    slots: Option<usize>,
    /// Exit once nothing that it could take is ready, running, or able to become ready
    #[arg(long)]
    drain: bool,
    /// How long it may stay silent before others take its tasks over [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = text::parse_span)]
    lease: Option<Duration>,
    /// How often to ask the remote for news [default: 3s]
    #[arg(long, value_name = "TIME", value_parser = text::parse_span)]
    poll: Option<Duration>,
    /// How long running tasks may go on after the first signal [default: 1m]
    #[arg(long, value_name = "TIME", value_parser = text::parse_span)]
    grace: Option<Duration>,
    /// A TOML file with these flags and more, reloaded when it changes; the flags win
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    engine: EngineArgs,
}

impl Args {
    /// Whether anything was given but `--poll`, and a file of settings that names nobody to work as.
    pub(super) fn asks_for_worker(&self, config: &WorkerConfig) -> bool {
        let lists = [&self.agent, &self.can];
        (self.team || self.drain || config.team || !config.agent.is_empty() || self.group.is_some())
            || (self.slots.is_some() || self.lease.or(self.grace).is_some())
            || lists.iter().any(|list| !list.is_empty())
            || !self.engine.to_flags().is_empty()
    }

    pub(super) fn read_config(&self) -> Result<WorkerConfig> {
        engine::read_config(self.config.as_deref())
    }

    pub(super) fn poll(&self, config: &WorkerConfig) -> Duration {
        self.poll
            .or(config.poll)
            .unwrap_or(USUAL_POLL)
            .max(SHORTEST_POLL)
    }
}

pub(super) async fn run(work: Work, context: &Context) -> Result<()> {
    let (opened, queue) = oneshot::channel();
    if let Some(purpose) = work.stdio {
        if std::io::stdin().is_terminal() {
            return Err(usage(
                "--stdio is for a program that starts the worker and holds its stdin and stdout; to have the worker start a command, give --exec",
            ));
        }
        if purpose == Stdio::Tasks
            && work.args.engine.clone().over(Default::default()).executor() != Default::default()
        {
            return Err(usage(
                "with --stdio the program does the tasks, so it can't go with a model, a preset or a command; give those a worker of their own",
            ));
        }
        let worked = run_on(work.args, work.stdio, context, opened).await;
        let finished = stdio::link().finish().await;
        return worked.and(finished.map_err(anyhow::Error::msg));
    }
    let agent = run_on(work.args, None, context, opened).await?;
    if context.json {
        let queue = queue.await?;
        let (remote, branch) = queue.whereabouts();
        output::json(
            &json!({"agent": agent, "remote": remote, "branch": branch, "commit": queue.snapshot().revision}),
        );
    }
    Ok(())
}

/// Runs the worker, and sends the queue to `opened` just before the worker starts. Returns the
/// agent name that the worker ran as.
pub(super) async fn run_on(
    args: Args,
    purpose: Option<Stdio>,
    context: &Context,
    opened: oneshot::Sender<Queue>,
) -> Result<String> {
    let link = purpose.map(|_| stdio::link());
    let source = Source {
        file: args.config,
        flags: args.engine,
        can: args.can,
        is_stdio: purpose == Some(Stdio::Tasks),
    };
    let config = source.read()?;
    let agents = if args.team || !args.agent.is_empty() {
        agents(&args.agent, args.team)?
    } else if config.team || !config.agent.is_empty() {
        agents(&config.agent, config.team)?
    } else if config.can.is_empty() && config.executor() != Default::default() {
        // Unnamed workers share one entry in the registry, so its types may be for another executor.
        return Err(usage(
            "say which tasks this worker takes: --can TYPES, as in --can chat or --can '*'; --agent ID for those of a known agent; or --team for every role",
        ));
    } else {
        vec![UNNAMED.to_owned()]
    };
    let (agent, slots) = match agents.len() {
        0 => (TEAM.to_owned(), TEAM_SLOTS),
        count => (agents.join(","), count),
    };
    let grant = Grant::build(config.clone(), None).await?;
    logging::as_agent(&agent);
    let location = Location {
        on_rewind: OnRewind::Pause,
        ..context.location().await?
    };
    let queue = tokio::select! {
        queue = connect(location, args.drain) => queue?,
        Some(()) = OptionFuture::from(link.map(Link::stopped)) => return Ok(agent),
    };

    let mut reloader = Reloader::new(source, grant, &queue)?;
    reloader.notify(context)?;
    let (router, terms) = reloader.subscribe();
    let mut worker = Worker::new(&queue, &agent)
        .can(config.can)
        .slots(args.slots.or(config.slots).unwrap_or(slots))
        .drain(args.drain);
    worker.agents.clone_from(&agents);
    worker.terms = terms;
    worker.group = args.group.or(config.group);
    let snapshot = queue.snapshot();
    if let Some(group) = &worker.group
        && snapshot.at_hand().all(|task| task.group != worker.group)
    {
        tracing::warn!("{}", snapshot.unknown_group(group));
    }
    drop(snapshot);
    if let Some(lease) = args.lease.or(config.lease) {
        worker = worker.lease(lease);
    }
    if let Some(poll) = args.poll.or(config.poll) {
        worker = worker.poll(poll);
    }
    if let Some(grace) = args.grace.or(config.grace) {
        worker = worker.grace(grace);
    }
    worker.check().map_err(usage)?;
    let signals = tokio::spawn(forward_signals(worker.stop_handle())?);
    let _ = opened.send(queue.clone());
    if let Some((link, store)) = link.zip(queue.git()) {
        link.greet(&std::path::absolute(store.folder.0.join(KEPT))?);
    }
    let steering = OptionFuture::from(link.map(|link| link.steer(worker.stop_handle())));
    let tending = reloader.tend_computers(&agents);
    let mut merges = reloader.merge_watch();
    let worked = tokio::select! {
        Some(()) = steering => Ok(()),
        () = tending => Ok(()),
        () = merges.keep_looking() => Ok(()),
        worked = worker.run(router) => worked,
        () = reloader.watch() => Ok(()),
    };
    if args.drain {
        merges.look().await;
    }
    reloader.shut_down().await;
    signals.abort();
    worked?;
    Ok(agent)
}

/// Splits comma-separated lists into distinct agent names. An empty result stands for the whole team.
fn agents(lists: &[String], is_team: bool) -> Result<Vec<String>> {
    let names = lists.iter().flat_map(|list| list.split([',', '，']));
    let names = names.map(str::trim).filter(|name| !name.is_empty());
    let names: indexmap::IndexSet<_> = names.map(str::to_owned).collect();
    match (names.is_empty(), is_team) {
        (true, false) => Err(usage(
            "the agent's name is empty; give an id, leave --agent out, or give --team for every role",
        )),
        (false, true) => Err(usage("`agent` can't go with `team`, which is every role")),
        _ => Ok(names.into_iter().collect()),
    }
}

/// Opens the queue, and retries while a remote that this machine has used before is unreachable. A
/// new address fails at once, because it is more likely a typo.
async fn connect(location: Location, drain: bool) -> Result<Queue> {
    let (mut wait, mut denials) = (Duration::ZERO, 0);
    loop {
        match Queue::open(location.clone()).await {
            Err(error) if error.kind() == ErrorKind::Remote && location.is_known() => {
                denials += u32::from(error.is_denial);
                if drain && denials == DENIALS {
                    return Err(error.into());
                }
                if wait.is_zero() {
                    tracing::warn!("{error}; no task starts until that is over");
                }
                wait = (wait + wait / 2).clamp(Duration::from_millis(250), LONGEST_RECONNECT);
                tokio::time::sleep(wait).await;
            }
            opened => return Ok(opened?),
        }
    }
}

fn forward_signals(stop: StopHandle) -> Result<impl Future<Output = ()>> {
    let (mut interrupts, mut terminations) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    Ok(async move {
        for act in [StopHandle::finish, StopHandle::release, |_: &StopHandle| {
            std::process::exit(1)
        }] {
            tokio::select! {
                _ = interrupts.recv() => {}
                _ = terminations.recv() => {}
            }
            act(&stop);
        }
    })
}
