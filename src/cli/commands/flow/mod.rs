//! `gitcrew flow`

mod look;
mod watch;

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;

use super::options;
use crate::cli::context::{self, Context};
use crate::cli::output;
use crate::format::flow::Flow;
use crate::format::{limits, path, text, yaml};
use crate::ops::flows::{Changed, Create, Report, Verb};
use crate::ops::{self, Author};
use crate::queue::{Error, Queue};

#[derive(clap::Args)]
#[command(after_help = "\
A flow is a file of steps, flows/NAME.yaml. In a run of it each step is a task with the id RUN.STEP
and the group RUN, so the commands for tasks work on them too.

Examples:
  gitcrew flow run research --set subject=tides --wait
  gitcrew flow list --state failed
  gitcrew flow retry research-3f9a2c1e")]
pub(in crate::cli) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Create a run and start it, and print its id
    #[command(after_help = "\
Examples:
  gitcrew flow run research --set subject=tides
  gitcrew flow run ./flow.yaml --id tides --wait")]
    Run {
        #[command(flatten)]
        new: New,
        #[command(flatten)]
        wait: Wait,
    },
    /// Create a run as a draft, and print its id
    Create(New),
    /// Publish the steps of a draft as tasks
    Start {
        /// The run's id
        run: String,
        #[command(flatten)]
        wait: Wait,
    },
    /// List the runs, newest first
    List(look::List),
    /// List the queue's flows and their parameters
    Templates,
    /// Show a run's progress, and why each step isn't running
    Show {
        /// The run's id
        run: String,
        #[command(flatten)]
        wait: Wait,
    },
    /// List the steps that can be worked on now
    Ready {
        /// The run's id
        run: String,
    },
    /// Give a ready step its result or an error, with no worker
    Advance(Advance),
    /// Cancel a run, or one step of it
    Cancel {
        /// The run's id
        run: String,
        /// Only this step. What doesn't depend on it goes on
        step: Option<String>,
    },
    /// Run the failed, cancelled and stale steps again
    Retry {
        /// The run's id
        run: String,
        /// Only this step
        step: Option<String>,
        /// Advice for the next attempt; a model finds it in its prompt
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        note: Option<String>,
        #[command(flatten)]
        wait: Wait,
    },
}

#[derive(clap::Args)]
struct New {
    /// A flow in the queue, a learnt pattern, or a local file
    #[arg(value_name = "NAME|FILE")]
    flow: String,
    /// A parameter's value; repeat for more
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// The run's id [default: the flow's name and a random tail]
    #[arg(long)]
    id: Option<String>,
}

#[derive(clap::Args)]
struct Wait {
    /// Follow the run to its end, and print the results of its last steps. Exits with 1 unless it completes
    #[arg(long)]
    wait: bool,
}

#[derive(clap::Args)]
#[command(after_help = "\
A failed step can be given a result too. A step with `approval` still waits for that.

Examples:
  gitcrew flow advance tides topic --result \"Why do spring tides lag the moon?\"
  gitcrew flow advance tides review --result done --output results/tides/report.md=report.md
  gitcrew flow advance tides draft --error \"No sources\"")]
struct Advance {
    /// The run's id
    run: String,
    /// The step's id
    step: String,
    /// The answer, or - to read it from stdin
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    #[arg(required_unless_present_any = ["error", "output"])]
    result: Option<String>,
    /// Publish the local FILE, or the local PATH, as PATH; needed for each declared output
    #[arg(long, value_name = "PATH[=FILE]")]
    output: Vec<String>,
    /// Fail the step, whatever attempts it has left
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    #[arg(conflicts_with_all = ["result", "output"])]
    error: Option<String>,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let queue = context.open().await?;
    let looked = |done: Result<()>| done.map(|()| ExitCode::SUCCESS);
    let (id, verb, wait) = match args.command {
        Command::Run { new, wait } => {
            return create(&queue, new.read(&queue, false)?, wait.wait, context).await;
        }
        Command::Create(new) => {
            return create(&queue, new.read(&queue, true)?, false, context).await;
        }
        Command::List(args) => return looked(look::list(&queue, &args, context)),
        Command::Templates => return looked(look::templates(&queue, context)),
        Command::Ready { run } => return looked(look::ready(&queue, &run, context)),
        Command::Show { run, wait } if wait.wait => {
            return watch::watch(&queue, &run, context).await;
        }
        Command::Show { run, .. } => return looked(look::show(&queue, &run, context)),
        Command::Start { run, wait } => (run, Verb::Start, wait.wait),
        Command::Advance(args) => {
            let (report, step) = (args.report()?, args.step);
            (args.run, Verb::Advance { step, report }, false)
        }
        Command::Cancel { run, step } => (run, Verb::Cancel { step }, false),
        Command::Retry {
            run,
            step,
            note,
            wait,
        } => (run, Verb::Retry { step, note }, wait.wait),
    };
    let Changed { run, problems } = ops::flows::steer(&queue, &id, verb).await?;
    options::warn_about(&problems);
    if wait {
        return watch::watch(&queue, run.id(), context).await;
    }
    looked(look::show(&queue, run.id(), context))
}

async fn create(queue: &Queue, create: Create, wait: bool, context: &Context) -> Result<ExitCode> {
    let Changed { run, problems } = ops::flows::create(queue, create).await?;
    options::warn_about(&problems);
    if wait {
        output::note(&format!("Started {}.", run.id()));
        return watch::watch(queue, run.id(), context).await;
    }
    if context.json {
        look::show(queue, run.id(), context)?;
    } else {
        output::print(run.id());
    }
    Ok(ExitCode::SUCCESS)
}

impl New {
    fn read(self, queue: &Queue, is_draft: bool) -> Result<Create> {
        let (name, file) = (self.flow.as_str(), Path::new(&self.flow));
        // A bare word always names a flow in the queue, even if a local file has the same name.
        let is_path = yaml::is_file(name) || name.contains('/');
        let flow = if name == "-" || name.starts_with(['.', '/']) || (is_path && file.is_file()) {
            let bytes = context::read(file, limits::YAML_BYTES)?;
            let flow = Flow::parse(path::stem(name), &bytes);
            Arc::new(flow.map_err(|flaw| Error::invalid(format!("{name}, {flaw}")))?)
        } else {
            ops::flows::find(&queue.snapshot(), name)?
        };
        for warning in &flow.warnings {
            tracing::warn!("{}", text::one_line(&format!("{name}, {warning}")));
        }
        Ok(Create {
            flow,
            parameters: self.set,
            id: self.id,
            is_draft,
            written_by: Author::Person,
        })
    }
}

impl Advance {
    fn report(&self) -> Result<Report> {
        if let Some(error) = &self.error {
            return Ok(Report::Error(error.clone()));
        }
        let outputs = options::outputs(&self.output)?.into_iter();
        let outputs = outputs
            .map(|(path, content)| (path, content.into()))
            .collect();
        let result = self.result.as_deref().unwrap_or_default();
        let text = context::text_or_stdin(result, limits::FILE_BYTES)?;
        Ok(Report::Result { text, outputs })
    }
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = (text.split_once('=')).ok_or("expected NAME=VALUE, as in subject=tides")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}
