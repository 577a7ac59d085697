//! Ready-made teams and games, and playing a game out with real worker processes.

pub(crate) mod fast_forward;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::format::document::ParseError;
use crate::format::registry::{self, Agent};
use crate::format::task_file::TaskFile;
use crate::format::{fields, text};
use crate::process::{self, End, Job};
use crate::rules::features::roles::Template;

pub(crate) const BUILT_IN: [(&str, &str); 2] = [
    ("trade", include_str!("../../examples/games/trade.json")),
    ("city", include_str!("../../examples/games/city.json")),
];

const STUDIO: Template = &[
    ("base", include_str!("studio/base.yaml")),
    ("assistant", include_str!("studio/assistant.yaml")),
    ("ideas", include_str!("studio/ideas.yaml")),
    ("copy", include_str!("studio/copy.yaml")),
    ("material", include_str!("studio/material.yaml")),
    ("editing", include_str!("studio/editing.yaml")),
    ("marketing", include_str!("studio/marketing.yaml")),
    ("publishing", include_str!("studio/publishing.yaml")),
];

pub(crate) const COMPANY: Template = &[
    ("base", include_str!("company/base.yaml")),
    ("ceo", include_str!("company/ceo.yaml")),
    ("coo", include_str!("company/coo.yaml")),
    ("hr", include_str!("company/hr.yaml")),
    ("cfo", include_str!("company/cfo.yaml")),
    ("architect", include_str!("company/architect.yaml")),
    ("fullstack_dev", include_str!("company/fullstack_dev.yaml")),
    ("reviewer", include_str!("company/reviewer.yaml")),
    ("qa_engineer", include_str!("company/qa_engineer.yaml")),
    ("ops_engineer", include_str!("company/ops_engineer.yaml")),
    (
        "content_marketer",
        include_str!("company/content_marketer.yaml"),
    ),
    ("data_analyst", include_str!("company/data_analyst.yaml")),
    ("support_agent", include_str!("company/support_agent.yaml")),
];

const LONGEST_GAME: Duration = Duration::from_secs(24 * 3600);

pub(crate) fn team(name: &str) -> Result<Template, String> {
    match name.trim().to_lowercase().as_str() {
        "studio" => Ok(STUDIO),
        "company" => Ok(COMPANY),
        _ => Err(format!(
            "there is no team \"{}\": give studio or company, or write your own roles as agents/NAME.yaml",
            text::one_line(name)
        )),
    }
}

/// Reads a game, and gives each task an id and a group, so that it is the same game in every queue.
pub(crate) fn read_game(bytes: &[u8], file_stem: &str) -> Result<TaskFile, ParseError> {
    let mut game = TaskFile::parse(bytes)?;
    if game.tasks.is_empty() {
        return Err(ParseError::new("the game has no tasks"));
    }
    let name = game.name.get_or_insert_with(|| file_stem.to_owned());
    for (index, task) in game.tasks.iter_mut().enumerate() {
        if task.get("id").is_none() {
            task.set_first("id", &format!("{name}_{}", index + 1));
        }
        if task.get("group").is_none() {
            task.set("group", name);
        }
    }
    Ok(game)
}

/// Makes sure that some agent can take each of the game's tasks. A game without agents gets the
/// trade game's three. Task types that no agent has are assigned round-robin.
pub(crate) fn cast(game: &mut TaskFile) -> Result<(), ParseError> {
    if game.agents.agents.is_empty() {
        game.agents = TaskFile::parse(BUILT_IN[0].1.as_bytes())?.agents;
    }
    let mut turn = 0;
    for task in &game.tasks {
        let field = |key| {
            task.get(key)
                .and_then(|raw| fields::name(raw).ok())
                .filter(|name| !name.is_empty())
        };
        let (kind, named) = (
            field("type").map(|kind| kind.to_lowercase()),
            field("agent"),
        );
        if let Some(id) = named.as_ref().filter(|id| game.agents.get(id).is_none()) {
            game.agents.agents.push(Agent::new(id, &[]));
        }
        let agents = &mut game.agents.agents;
        let eligible: Vec<_> = (0..agents.len())
            .filter(|at| {
                named
                    .as_ref()
                    .is_none_or(|id| registry::same_agent(id, &agents[*at].id))
            })
            .collect();
        if let Some(kind) = kind.filter(|kind| {
            eligible
                .iter()
                .all(|at| !agents[*at].capabilities.contains(kind))
        }) {
            let agent = &mut agents[eligible[turn % eligible.len()]];
            agent.capabilities.push(kind);
            agent.document.set("capabilities", &agent.capabilities);
            turn += 1;
        }
    }
    Ok(())
}

/// How to start a player's worker.
#[derive(Clone)]
pub(crate) struct Launch {
    pub(crate) program: PathBuf,
    /// The worker's arguments, without `--agent`.
    pub(crate) args: Vec<OsString>,
    pub(crate) state_dir: PathBuf,
}

impl Launch {
    /// Runs `agent`'s worker process until it exits, and saves its stderr in the file `log`.
    pub(crate) async fn play(
        self,
        agent: String,
        log: &Path,
        stop: CancellationToken,
    ) -> Result<(), String> {
        let mut command = Command::new(&self.program);
        command
            .args(&self.args)
            .arg(format!("--agent={agent}"))
            .env("GITCREW_HOME", &self.state_dir);
        let job = Job {
            command,
            stdin: None,
            deadline: LONGEST_GAME,
            max_stdout_bytes: 1 << 20,
            leave_nothing: true,
        };
        let output = process::run(job, stop.cancelled())
            .await
            .map_err(|error| format!("{agent}'s worker can't start: {error}"))?;
        std::fs::write(log, &output.stderr)
            .map_err(|error| format!("{}: {error}", log.display()))?;
        match output.end {
            End::Exited(0) | End::Cancelled => Ok(()),
            _ => Err(format!(
                "{agent}'s worker stopped: {}",
                output.stderr.lines().last().unwrap_or("it was killed")
            )),
        }
    }
}
