//! `gitcrew init`

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use super::options;
use crate::cli::context::Context;
use crate::cli::output::{self, shell_word};
use crate::cli::usage;
use crate::format::text;
use crate::ops;
use crate::ops::init::Started;
use crate::queue::init::{self, UserCheckout};
use crate::queue::open;
use crate::scenario;

#[derive(clap::Args)]
#[command(after_help = "\
init only creates: what is there already stays as it is. In a repository that holds code, the
queue gets a branch of its own, gitcrew, and your checkout stays as it is.

Examples:
  gitcrew init crew                     A new checkout, with a bare remote inside its .git
  gitcrew init                          A queue on this checkout's remote
  gitcrew init crew --team studio       With seven roles that make and publish content
  gitcrew init crew --team company      With twelve roles that keep hours, talk and hire
  gitcrew init --repo ~/crew.git        A bare remote that other machines can reach over ssh
  gitcrew init --repo git@example.com:team/crew.git --game trade")]
pub(in crate::cli) struct Args {
    /// The checkout to use or create [default: this one; none if --repo is given]
    dir: Option<PathBuf>,
    /// Add a game's agents and tasks: trade, city, or a file of tasks
    #[arg(long, value_name = "NAME|FILE")]
    game: Option<String>,
    /// Add a ready-made team's roles: studio or company
    #[arg(long, value_name = "NAME")]
    team: Option<String>,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    let game = args
        .game
        .as_deref()
        .map(options::game)
        .transpose()?
        .unwrap_or_default();
    init::rehearse(&game)?;
    let team = args.team.as_deref().map(scenario::team).transpose();
    let team = team.map_err(usage)?;
    let named = match context.repo() {
        Some(repo) => open::find_remote(Some(repo), Path::new(".")).await?,
        None => None,
    };
    let (user_checkout, mut location) = match (&args.dir, named) {
        (None, Some(remote)) => (None, context.locate(remote)?),
        (dir, remote) => {
            let user_checkout = UserCheckout::prepare(
                dir.as_deref().unwrap_or(Path::new(".")),
                dir.is_none(),
                remote,
            )
            .await?;
            let location = context.locate(user_checkout.remote.clone())?;
            (Some(user_checkout), location)
        }
    };
    location.branch = location
        .branch
        .or_else(|| user_checkout.as_ref()?.branch.clone());
    let (dealt, player) = (
        game.tasks.len(),
        game.agents.agents.first().map(|agent| agent.id.clone()),
    );
    let Started {
        queue,
        tasks,
        roles,
    } = ops::init::init(&location, game, team).await?;
    let checkout = match &user_checkout {
        Some(user_checkout) => user_checkout.fill(&queue).await.unwrap_or_else(|error| {
            tracing::warn!("the queue is ready, but it couldn't be checked out here: {error}");
            None
        }),
        None => None,
    };

    let (remote, branch) = queue.whereabouts();
    if context.json {
        let added: Vec<_> = tasks.iter().map(|task| &task.id).collect();
        let mut report =
            json!({"remote": remote, "branch": branch, "checkout": checkout, "added": added});
        if team.is_some() {
            report["roles"] = json!(roles);
        }
        output::json(&report);
        return Ok(());
    }
    output::print(&text::inert(&format!(
        "The queue is on the branch {branch} of {remote}"
    )));
    if dealt > 0 {
        let again = if tasks.len() < dealt {
            "; the rest were there already, and `gitcrew reset` starts another round"
        } else {
            ""
        };
        output::print(&format!(
            "Added {}{again}",
            text::count(tasks.len(), "task")
        ));
    }
    match roles.len() {
        0 if team.is_some() => output::print("Its roles were there already, and stay as they are"),
        0 => {}
        count => output::print(&text::inert(&format!(
            "Added {} in agents/: {}",
            text::count(count, "role"),
            roles.join(", ")
        ))),
    }
    if dealt > 0 {
        output::print(&text::inert(&format!(
            "Other players join with: git clone --branch {} {}",
            shell_word(&branch),
            shell_word(&remote)
        )));
    }
    let mut next = vec![String::new(), "Next:".to_owned()];
    match (&args.dir, &user_checkout) {
        (Some(dir), _) => next.push(format!("  cd {}", shell_word(&dir.to_string_lossy()))),
        (None, None) => next.push(format!("  export GITCREW_REPO={}", shell_word(&remote))),
        (None, Some(_)) => {}
    }
    if context.branch().is_some() {
        next.push(format!("  export GITCREW_BRANCH={}", shell_word(&branch)));
    }
    match player {
        _ if team == Some(scenario::COMPANY) => next.extend([
            "  # Set your hours and time zone in agents/base.yaml, and push it. They are 09:00-18:00 UTC on weekdays.".to_owned(),
            "  gitcrew work --team --model PROVIDER/NAME --tools    # leave it running".to_owned(),
            "  gitcrew send ceo \"We need a landing page for our tea\"".to_owned(),
        ]),
        _ if team.is_some() => next.extend([
            "  gitcrew work --team --model PROVIDER/NAME    # leave it running".to_owned(),
            "  gitcrew ask \"Plan and write a one-minute video about night markets\"".to_owned(),
        ]),
        Some(agent) => next.push(format!(
            "  gitcrew work --agent {} --model embedded    # one for each agent",
            shell_word(&agent)
        )),
        None if dealt > 0 => {
            next.push("  gitcrew work --can '*' --model embedded".to_owned())
        }
        None => next.extend([
            "  gitcrew add \"Say hello\" --type chat".to_owned(),
            "  gitcrew work --can chat --model embedded --drain".to_owned(),
        ]),
    }
    next.push(format!(
        "  gitcrew status{}",
        if dealt > 0 { " --watch" } else { "" }
    ));
    output::note(&next.join("\n"));
    Ok(())
}
