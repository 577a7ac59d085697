//! `gitcrew doctor`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use console::style;
use serde_json::json;

use crate::cli::context::{self, Context};
use crate::cli::engine::{self, EngineArgs, Grant};
use crate::cli::{logging, output};
use crate::computer::Computers;
use crate::config::WorkerConfig;
use crate::doctor::{self, Finding, Status, executors};
use crate::format::text;
use crate::queue::Queue;

#[derive(clap::Args)]
#[command(after_help = "\
Pushes one empty commit to the queue, because nothing less shows a branch rule or a hook. Given a
model or a coding agent, it makes one small paid call. Exits with 1 if a check fails.

Examples:
  gitcrew doctor
  gitcrew doctor --model PROVIDER/NAME --env-file .env
  gitcrew doctor --config worker.toml --no-push
  gitcrew doctor --config worker.toml --notify")]
pub(in crate::cli) struct Args {
    /// Leave out the test push
    #[arg(long)]
    no_push: bool,
    /// Send a test message to each notification target
    #[arg(long)]
    notify: bool,
    /// A worker's TOML file, for its executors, computer, MCP servers, repositories, checks and targets
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    engine: EngineArgs,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let config = args
        .engine
        .over(engine::read_config(args.config.as_deref())?);
    let mut findings = Vec::new();
    let mut found = |mut finding: Finding| {
        finding.detail = text::one_line(&logging::clean(&finding.detail));
        if !context.json {
            print(&finding);
        }
        findings.push(finding);
    };
    found(doctor::git().await);
    found(doctor::state_folder(&context::state_dir()?));
    let (remote, queue) = match context.location().await {
        Ok(location) => doctor::remote(location).await,
        Err(error) => (
            Finding::failed(
                "remote",
                format!("{error:#}"),
                "give --repo, or set GITCREW_REPO",
            ),
            None,
        ),
    };
    found(remote);
    match &queue {
        Some(queue) => {
            // The clock is checked before the test push, which would make this machine's time the
            // queue's newest.
            found(doctor::clock(queue).await);
            found(if args.no_push {
                Finding::skipped("push", "--no-push was given")
            } else {
                doctor::push(queue).await
            });
            found(doctor::size(queue).await);
            found(doctor::files(queue));
        }
        None => ["clock", "push", "size", "files"]
            .into_iter()
            .for_each(|check| found(Finding::skipped(check, "it needs the remote"))),
    }
    // Reuse the grant's targets if there is a grant: an env file may be a pipe, which can be read only once.
    let targets = match try_executors(&config, queue.as_ref(), &mut found).await? {
        Some(grant) => grant.targets(),
        None => engine::targets::of_command(&config),
    };
    let targets = targets.map_err(|error| format!("{error:#}"));
    let checked = doctor::targets::check(targets, queue.as_ref(), args.notify).await;
    checked.into_iter().for_each(&mut found);

    let ok = findings
        .iter()
        .all(|finding| finding.status != Status::Failed);
    if context.json {
        output::json(&json!({"ok": ok, "checks": findings}));
    }
    Ok(ExitCode::from(u8::from(!ok)))
}

/// Tests the configured executors. Returns the [`Grant`] that a worker would have, if one was built.
async fn try_executors(
    config: &WorkerConfig,
    queue: Option<&Queue>,
    found: &mut impl FnMut(Finding),
) -> Result<Option<Grant>> {
    let usual = config.executor();
    let chosen = || config.types.values().chain([&usual]);
    let is_paid = chosen().any(|executor| executor.model.is_some() || executor.preset.is_some());
    if !is_paid {
        found(Finding::skipped("model", "give --model to test one"));
    }
    let needs_computer =
        config.runs_commands() || chosen().any(|executor| executor.preset.is_some());
    let is_set_up = config.computer != Default::default();
    let uses_computer = needs_computer || chosen().any(|executor| !executor.tools.is_empty());
    if !is_paid && !uses_computer && config.repos.is_empty() {
        if is_set_up {
            let env =
                ["PATH", "HOME"].map(|name| Some((name.to_owned(), std::env::var(name).ok()?)));
            let folder = context::state_dir()?.join("doctor");
            let computers = Computers::new(
                &config.computer,
                &folder,
                &env.into_iter().flatten().collect(),
            );
            found(executors::computer(&computers, true).await);
            computers.shut_down().await;
        }
        return Ok(None);
    }
    let grant = match Grant::build(config.clone(), None).await {
        Ok(grant) => grant,
        Err(error) => {
            found(Finding::failed(
                "model",
                format!("{error:#}"),
                "correct that in the flags, in worker.toml or in the environment",
            ));
            return Ok(None);
        }
    };
    let computers = match grant.computers(&context::state_dir()?.join("doctor")) {
        Ok(computers) => computers,
        Err(error) => {
            found(Finding::failed(
                "computer",
                format!("{error:#}"),
                "correct [computer] in worker.toml",
            ));
            return Ok(Some(grant));
        }
    };
    if uses_computer || is_set_up {
        found(executors::computer(&computers, needs_computer).await);
    }
    if !grant.mcp.is_empty() {
        executors::mcp(&grant.mcp, &computers)
            .await
            .into_iter()
            .for_each(&mut *found);
    }
    if let Some(queue) = queue {
        let routes = grant.routes(queue, computers.clone())?;
        executors::code(&routes.workspace_config)
            .await
            .into_iter()
            .for_each(&mut *found);
    }
    let granted = grant.granted.iter();
    let granted = granted.map(|(place, engine)| (Some(place.as_str()), &**engine));
    for (kind, engine) in grant.engines.all().chain(granted) {
        let priced = engine.model().zip(queue.map(Queue::snapshot));
        let price =
            priced.and_then(|(model, snapshot)| executors::price(model, snapshot.settings()));
        for mut finding in executors::engine(engine, &computers)
            .await
            .into_iter()
            .chain(price)
        {
            if let Some(kind) = kind {
                finding.detail = format!("for {kind}: {}", finding.detail);
            }
            found(finding);
        }
    }
    computers.shut_down().await;
    Ok(Some(grant))
}

fn print(finding: &Finding) {
    let status = match finding.status {
        Status::Ok => style("ok").green(),
        Status::Skipped => style("skipped").dim(),
        Status::Warning => style("warning").yellow(),
        Status::Failed => style("FAILED").red(),
    };
    output::print(&format!(
        "{status:8} {:8} {}",
        finding.check, finding.detail
    ));
    if let Some(fix) = &finding.fix {
        output::print(&format!("{:18}fix: {fix}", ""));
    }
}
