//! `gitcrew architect`

mod conversation;
mod handover;
mod keyboard;
mod story;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail};
use tokio::signal::unix::{SignalKind, signal};

use super::options;
use crate::builtin::architect::record::LIMITS;
use crate::cli::context::{self, Context};
use crate::cli::engine::{EngineArgs, Grant, NEEDS_A_MODEL, Reloader, Source};
use crate::cli::{logging, output, usage};
use crate::format::builtin::Builtin;
use crate::format::record::State;
use crate::format::task::Task;
use crate::format::{limits, text};
use crate::ops::architect::{self, AGENT, Options};
use crate::ops::view;
use crate::queue::Queue;
use crate::worker::Worker;
use conversation::Conversation;

#[derive(clap::Args)]
#[command(mut_arg("exec", |it| it.hide(true)), mut_arg("preset", |it| it.hide(true)), mut_arg("tools", |it| it.hide(true)))]
#[command(after_help = "\
It asks what you mean, drafts and tries a prompt, writes a Python agent, runs that in the sandbox, and \
delivers it once you approve. At a terminal that is a conversation. Elsewhere it waits for `answer`, \
`approve` and `reject`. With no --model or --config, a worker with `--can gitcrew.architect` does the work. \
Exits with 0 only if an agent was delivered.

Examples:
  gitcrew architect \"Turn meeting notes into action items\" --model PROVIDER/NAME --out .
  gitcrew architect --resume architect-3fa2c1 --model PROVIDER/NAME --builds 6")]
pub(in crate::cli) struct Args {
    /// What the agent should do, or - to read it from stdin
    #[arg(required_unless_present = "resume", conflicts_with = "resume")]
    idea: Option<String>,
    /// Go on with this run, on any machine, also after it has stopped at a limit
    #[arg(long, value_name = "ID")]
    resume: Option<String>,
    /// The run's id, which is its task's [default: architect- and a random ending]
    #[arg(long, conflicts_with = "resume")]
    id: Option<String>,
    /// Where to put a copy of the files [default: under the state folder]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Stand in for you: leave every question to the model, and approve whatever passes
    #[arg(long, short)]
    yes: bool,
    /// The most questions that it asks [default: 6]
    #[arg(long, value_name = "N")]
    questions: Option<usize>,
    /// The most drafts of the design [default: 5]
    #[arg(long, value_name = "N")]
    drafts: Option<usize>,
    /// The most builds of the code [default: 4]
    #[arg(long, value_name = "N")]
    builds: Option<usize>,
    /// How long the code may run on one test, not counting the model's time [default: 30]
    #[arg(long, value_name = "N")]
    seconds: Option<usize>,
    /// Any field of its task, such as 'budget={"usd": 1}'
    #[arg(long, value_name = "KEY=VALUE", value_parser = options::assignment)]
    set: Vec<(String, String)>,
    /// Print the id and return, leaving the work to a worker
    #[arg(long, conflicts_with_all = ["timeout", "yes", "out", "model", "config"])]
    no_wait: bool,
    /// Leave after this long
    #[arg(long, value_name = "TIME", value_parser = text::parse_span)]
    timeout: Option<Duration>,
    /// How often to ask the remote
    #[arg(long, value_name = "TIME", default_value = "3s", value_parser = text::parse_span)]
    poll: Duration,
    /// A worker.toml, of which the model and the computer count
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    engine: EngineArgs,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    args.check()?;
    let source = Source {
        is_stdio: false,
        file: args.config.clone(),
        flags: args.engine.clone(),
        can: vec![Builtin::Architect.to_string()],
    };
    let queue = context.open().await?;
    let mut reloader = None;
    if source.file.is_some() || source.flags.are_given() {
        let grant = Grant::build(source.read()?, None).await?;
        reloader = Some(Reloader::new(source, grant, &queue)?);
    }
    let options = Options {
        questions: args.questions,
        drafts: args.drafts,
        builds: args.builds,
        seconds: args.seconds,
        fields: options::fields(&args.set),
    };
    let task = match (&args.resume, &args.idea) {
        (Some(id), _) => architect::resume(&queue, id, options, reloader.is_some()).await?,
        (_, idea) => {
            let idea = idea.as_deref().unwrap_or_default();
            let idea = context::text_or_stdin(idea, limits::QUESTION_BYTES as u64)?;
            architect::start(&queue, &idea, args.id.clone(), options).await?
        }
    };
    if args.no_wait {
        match context.json {
            true => output::json(&view::tasks(&queue, &[task]).first()),
            false => output::print(&text::inert(&task.id)),
        }
        return Ok(ExitCode::SUCCESS);
    }
    let (id, again) = (output::shell_word(&task.id), args.again(&task));
    output::note(&format!(
        "You can leave at any time, and go on with:\n  {again}"
    ));
    if reloader.is_none() && task.state == State::Pending {
        output::note(
            "With no --model, the steps wait for a worker that has `--can gitcrew.architect`.",
        );
    }
    let talked = match &reloader {
        Some(reloader) => work(&queue, &task, reloader, &args).await,
        None => converse(&queue, &task, &args, None).await,
    };
    // The exit status and the files depend on the task's state, even if the run ended just as the user left.
    let task = queue.snapshot().find(&task.id)?;
    let out = args.out.as_deref();
    let is_delivered = handover::conclude(&queue, &task, out, &again, context.json).await?;
    match talked {
        Err(why) if !is_delivered => {
            output::note(&format!("\nTo go on:\n  {again}"));
            Err(why.context(format!("{id} is left as it is")))
        }
        _ => Ok(ExitCode::from(u8::from(!is_delivered))),
    }
}

/// Holds the conversation while a worker in this process runs the architect's steps.
async fn work(queue: &Queue, task: &Task, reloader: &Reloader, args: &Args) -> Result<()> {
    logging::only_warnings();
    logging::without_tasks();
    let (router, terms) = reloader.subscribe();
    let agent = task.agent.as_deref().unwrap_or(AGENT);
    let mut worker = Worker::new(queue, agent)
        .can([Builtin::Architect.as_str()])
        .poll(args.poll);
    (worker.terms, worker.group) = (terms, task.group.clone());
    worker.check().map_err(usage)?;
    let stop = worker.stop_handle();
    let working = worker.run(router);
    tokio::pin!(working);
    let talked = tokio::select! {
        worked = &mut working => return Err(worked.err().map_or(anyhow!("the worker stopped"), Into::into)),
        talked = converse(queue, task, args, Some(agent)) => talked,
    };
    stop.release();
    let worked = working.await;
    reloader.shut_down().await;
    talked.and(worked.map_err(Into::into))
}

async fn converse(queue: &Queue, task: &Task, args: &Args, agent: Option<&str>) -> Result<()> {
    let mut conversation = Conversation::new(queue, &task.id, agent, args.yes, args.poll);
    let (mut interrupts, mut terminations) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    tokio::select! {
        talked = conversation.hold() => talked,
        _ = interrupts.recv() => bail!("interrupted"),
        _ = terminations.recv() => bail!("terminated"),
        () = tokio::time::sleep(args.timeout.unwrap_or(Duration::MAX)) => bail!("the time ran out"),
    }
}

impl Args {
    /// Rejects, before any model call is paid for, arguments that would otherwise fail later.
    fn check(&self) -> Result<()> {
        if self.config.is_none() && self.engine.are_given() && self.engine.model.is_none() {
            return Err(usage(NEEDS_A_MODEL));
        } else if !self.engine.tools.is_empty() {
            return Err(usage("the architect takes no --tools"));
        }
        for (key, _) in &self.set {
            let instead = match key.as_str() {
                LIMITS => "use --questions, --drafts, --builds and --seconds",
                "id" => "use --id",
                "type" => "it is what makes the task a run of the architect",
                _ => continue,
            };
            return Err(usage(format!("--set can't change `{key}`: {instead}")));
        }
        if let Some(out) = &self.out {
            std::fs::create_dir_all(out)
                .and_then(|()| tempfile::tempfile_in(out))
                .with_context(|| format!("--out {} is no folder to write in", out.display()))?;
        }
        Ok(())
    }

    /// The command line that resumes this run, including the flags that aren't stored in its task.
    fn again(&self, task: &Task) -> String {
        let mut flags = self.engine.to_flags();
        for (flag, path) in [("--config", &self.config), ("--out", &self.out)] {
            flags.extend(path.iter().flat_map(|path| [flag.into(), path.into()]));
        }
        flags.extend(self.yes.then(|| "--yes".into()));
        let word = |flag: &OsString| {
            let flag = flag.to_string_lossy();
            match flag.split_once('=').filter(|_| flag.starts_with("--")) {
                Some((name, value)) => format!(" {name} {}", output::shell_word(value)),
                None => format!(" {}", output::shell_word(&flag)),
            }
        };
        let flags = String::from_iter(flags.iter().map(word));
        let id = output::shell_word(&task.id);
        logging::clean(&format!("gitcrew architect --resume {id}{flags}"))
    }
}
