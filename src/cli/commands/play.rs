//! `gitcrew play`

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail};
use console::Term;
use serde_json::json;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::options;
use super::serve::{self, Door};
use crate::cli::board::{self, Live};
use crate::cli::context::{self, Context};
use crate::cli::engine::{EngineArgs, Grant};
use crate::cli::output::{self, shell_word};
use crate::format::task::Task;
use crate::format::text;
use crate::git::remote::Remote;
use crate::ops::{self, Explainer, Snapshot};
use crate::queue::init::{self, UserCheckout};
use crate::queue::{Location, Queue};
use crate::scenario::{self, Launch};

const FRAME: Duration = Duration::from_millis(250);
const MAX_PLAYERS: usize = 32;
const INTERRUPTED: &str = "interrupted";

const TINY: &str = "\
The embedded model is tiny. It shows the machinery with no key and no server, but it writes poorly.
For a better game, name a better model:
  gitcrew play --model PROVIDER/NAME
  gitcrew play --model ollama/qwen3";

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gitcrew play                          The trade game, on the embedded model
  gitcrew play city --dir city
  gitcrew play city --serve             Watch it on the web board
  gitcrew play --model PROVIDER/NAME --env-file .env
  gitcrew play my-game.json --model local --base-url http://localhost:8080/v1")]
pub(in crate::cli) struct Args {
    /// trade (three phases), city (six), or a file of tasks
    #[arg(default_value = "trade")]
    game: String,
    /// Where to put the remote, hub.git, and a checkout of it [default: a new temporary folder]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Show the game on the web board, which stays open after it
    #[arg(long)]
    serve: bool,
    /// The board's port; 0 takes any that is free [default: 7700]
    #[arg(long, value_name = "N", requires = "serve")]
    port: Option<u16>,
    #[command(flatten)]
    engine: EngineArgs,
}

pub(super) async fn run(mut args: Args, context: &Context) -> Result<ExitCode> {
    let mut game = options::game(&args.game)?;
    scenario::cast(&mut game).map_err(|flaw| anyhow!("{flaw}"))?;
    let players: Vec<_> = game
        .agents
        .agents
        .iter()
        .map(|agent| agent.id.clone())
        .collect();
    if players.len() > MAX_PLAYERS {
        bail!(
            "the game has {} agents, over the limit of {MAX_PLAYERS} for one machine; share it with `gitcrew init --game`",
            players.len()
        );
    }
    init::rehearse(&game).with_context(|| args.game.clone())?;
    if let Some(dir) = args.dir.as_ref().filter(|dir| {
        !init::is_vacant(&dir.join("hub.git")) || !init::is_vacant(&dir.join("checkout"))
    }) {
        bail!(
            "{} already holds a game; give another --dir, or remove that folder",
            dir.display()
        );
    }
    if args.engine.exec.is_none() && args.engine.model.is_none() && args.engine.preset.is_none() {
        args.engine.model = Some("embedded".to_owned());
    }
    let address = (serve::LOOPBACK, args.port.unwrap_or(serve::PORT)).into();
    let door = match args.serve {
        true => Some(Door::open(address, Vec::new(), &context::state_dir()?).await?),
        false => None,
    };
    let grant = Grant::build(args.engine.clone().over(Default::default()), None).await?;
    let model = grant
        .engines
        .usual
        .as_ref()
        .and_then(|engine| Some(&engine.own.model()?.model));
    let is_tiny = model.is_some_and(|model| model.is_embedded());
    let doer = match (model, &args.engine.preset) {
        (Some(model), _) => format!("the model {}", model.name()),
        (None, Some(preset)) => preset.clone(),
        (None, None) => "your command".to_owned(),
    };

    let dir = match args.dir {
        Some(dir) => std::fs::create_dir_all(&dir)
            .and_then(|()| dir.canonicalize())
            .with_context(|| dir.display().to_string())?,
        None => tempfile::Builder::new()
            .prefix("gitcrew-play-")
            .tempdir()?
            .keep(),
    };
    let (hub, checkout, state_dir) = (dir.join("hub.git"), dir.join("checkout"), dir.join("state"));
    let title = game.title.clone().or(game.name.clone()).unwrap_or_default();
    let remote = Remote::new(&hub.to_string_lossy(), &dir);
    let location = Location::of(remote.clone(), state_dir.clone());
    let queue = ops::init::init(&location, game, None).await?.queue;
    let user_checkout = UserCheckout::prepare(&checkout, false, Some(remote)).await?;
    user_checkout.fill(&queue).await?;

    // The board goes to stdout, unless `--json` needs stdout.
    let term = if context.json {
        Term::stderr()
    } else {
        Term::stdout()
    };
    term.write_line(&console::style(text::one_line(&title)).bold().to_string())?;
    term.write_line(&text::inert(&format!(
        "Racing for the tasks over git, on {doer}: {}\n",
        players.join(", ")
    )))?;
    let mut flags = vec![
        "work".into(),
        "--drain".into(),
        "--grace=0".into(),
        "--repo".into(),
        hub.clone().into(),
        // An explicit branch keeps GITCREW_BRANCH from sending the players to another one.
        format!("--branch={}", queue.whereabouts().1).into(),
    ];
    flags.extend(args.engine.to_flags());
    let launch = Launch {
        program: std::env::current_exe()?,
        args: flags,
        state_dir,
    };
    if let Some(door) = &door {
        term.write_line(&format!("Watch it at {}\n", door.link))?;
    }
    let game = async {
        let trouble = referee(&queue, &launch, &players, &dir, Live::on(term)).await?;
        let stopped = args.serve.then(serve::until_stopped).transpose()?;
        let was_interrupted = trouble.as_deref() == Some(INTERRUPTED);
        let won = report(&queue, &user_checkout, &dir, trouble, is_tiny, context).await?;
        if let Some(stopped) = stopped.filter(|_| !was_interrupted) {
            output::note("\nThe board stays open. Ctrl-C closes it.");
            stopped.await;
        }
        Ok(ExitCode::from(u8::from(!won)))
    };
    match door {
        Some(door) => door.serve(&queue, &Default::default(), FRAME, game).await,
        None => game.await,
    }
}

/// Says how the game ended, and returns whether it was won.
async fn report(
    queue: &Queue,
    user_checkout: &UserCheckout,
    dir: &Path,
    trouble: Option<String>,
    is_tiny: bool,
    context: &Context,
) -> Result<bool> {
    let (hub, checkout) = (dir.join("hub.git"), dir.join("checkout"));
    let snapshot = queue.refresh().await?;
    let tasks = all_tasks(&snapshot);
    let (won, log) = (ops::status::is_won(&tasks), user_checkout.catch_up().await?);
    let why = trouble.map_or_else(
        || Explainer::new(&snapshot, queue.clock().calendar()).queue(&tasks),
        |trouble| vec![trouble],
    );
    if context.json {
        let phases = board::feats(queue, &snapshot, &tasks).await?;
        output::json(
            &json!({"won": won, "why": if won { &[][..] } else { &why }, "phases": phases, "remote": hub, "checkout": checkout}),
        );
    } else {
        if won {
            output::print(
                &board::victory(queue, &snapshot, &tasks, true)
                    .await?
                    .join("\n"),
            );
        } else {
            output::print(&format!(
                "{} The workers' logs are in {}",
                console::style("The game was not won.").red().bold(),
                dir.display()
            ));
            why.iter()
                .take(10)
                .for_each(|why| output::print(&format!("  {}", text::one_line(why))));
        }
        output::print(&format!(
            "\n$ git -C {} log --oneline\n{}",
            shell_word(&checkout.to_string_lossy()),
            text::inert(&log)
        ));
        print_files(&snapshot, &tasks, &checkout, &hub);
    }
    if is_tiny {
        let print = if context.json {
            output::note
        } else {
            output::print
        };
        print(&format!("\n{TINY}"));
    }
    Ok(won)
}

/// Runs the players' workers and shows the board until they exit. Returns why the game was cut
/// short, if it was.
async fn referee(
    queue: &Queue,
    launch: &Launch,
    players: &[String],
    dir: &Path,
    mut live: Live,
) -> Result<Option<String>> {
    let stop = CancellationToken::new();
    let mut workers = JoinSet::new();
    for agent in players {
        let (launch, agent, stop) = (launch.clone(), agent.clone(), stop.clone());
        let log = dir.join(format!(
            "{}.log",
            crate::format::path::file_stem_for(&agent)
        ));
        workers.spawn(async move { launch.play(agent, &log, stop).await });
    }
    let mut interrupts = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt())?;
    let mut show = |snapshot: &Snapshot| {
        let tasks = all_tasks(snapshot);
        live.show(&tasks, || {
            board::board(snapshot, &tasks, queue.clock().calendar())
        });
    };
    let mut trouble = None;
    while !workers.is_empty() {
        let is_stopping = trouble.is_some();
        if is_stopping {
            stop.cancel();
        }
        // A paused worker (after a bad key, say) would wait for ever. Someone is watching, so end the game.
        let paused = queue.until(FRAME, |snapshot| {
            show(snapshot);
            let mut agents = snapshot.registry().agents.iter().filter(|_| !is_stopping);
            Ok(agents.find_map(|agent| {
                Some(format!(
                    "{} is paused: {}",
                    agent.id,
                    agent.text("pause_reason")?
                ))
            }))
        });
        tokio::select! {
            biased;
            _ = interrupts.recv() => trouble = Some(INTERRUPTED.to_owned()),
            Some(left) = workers.join_next() => {
                trouble = trouble.or(left?.err());
                queue.refresh().await?;
            }
            paused = paused => trouble = Some(paused?),
        }
    }
    show(&queue.snapshot());
    live.finish();
    Ok(trouble)
}

fn all_tasks(snapshot: &Snapshot) -> Vec<Arc<Task>> {
    snapshot.tasks().cloned().collect()
}

fn print_files(snapshot: &Snapshot, tasks: &[Arc<Task>], checkout: &Path, hub: &Path) {
    output::print(&text::inert(&format!(
        "\nThe remote is {}\nThe files are in {}",
        hub.display(),
        checkout.display()
    )));
    let outputs = tasks
        .iter()
        .flat_map(|task| &task.outputs)
        .filter(|output| snapshot.entry(output.as_str()).is_some());
    outputs
        .take(board::ROWS)
        .for_each(|output| output::print(&format!("  {}", text::inert(output.as_str()))));
}
