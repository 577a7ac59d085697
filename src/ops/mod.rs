//! Each user operation, implemented once: a typed request, its validation and a typed reply.
//!
//! The command line, the web board and the MCP server translate to and from these. They never
//! import `rules`, so whatever one of them offers, the others can offer with the same behaviour.

pub(crate) mod add;
pub(crate) mod architect;
pub(crate) mod ask;
pub(crate) mod batch;
pub(crate) mod by_hand;
pub(crate) mod catalogue;
pub(crate) mod check;
pub(crate) mod clean;
pub(crate) mod computers;
pub(crate) mod diff;
pub(crate) mod estimate;
pub(crate) mod events;
pub(crate) mod export;
pub(crate) mod flows;
pub(crate) mod import;
pub(crate) mod init;
pub(crate) mod listing;
pub(crate) mod memory;
pub(crate) mod merge;
pub(crate) mod merged_elsewhere;
pub(crate) mod messages;
pub(crate) mod metrics;
pub(crate) mod outputs;
pub(crate) mod read;
pub(crate) mod report;
pub(crate) mod rows;
pub(crate) mod schedules;
pub(crate) mod session;
pub(crate) mod settings;
pub(crate) mod simulate;
pub(crate) mod sources;
pub(crate) mod staff;
pub(crate) mod status;
pub(crate) mod steer;
pub(crate) mod view;
pub(crate) mod wait;

use std::sync::Arc;

use crate::code_repo::CodeClone;
use crate::config::WorkerConfig;
use crate::format::task::Task;
use crate::queue::{Error, Queue};
use crate::rules::report::problems;
use crate::rules::{Operation, Outcome};

// The types in which requests and replies are written.
pub(crate) use crate::code_repo::Repos;
pub(crate) use crate::rules::lifecycle::steer::Selection;
pub(crate) use crate::rules::report::explain::{Explainer, Phase};
pub(crate) use crate::rules::report::problems::{Problem, Severity};
pub(crate) use crate::rules::snapshot::Snapshot;
pub(crate) use crate::rules::{Cause, Refusal};

/// Who makes a request.
#[derive(Clone, Debug)]
pub(crate) enum Author {
    /// Whoever runs this process, under their name in git.
    Person,
    /// A model, by its agent's id. It may do less than a person.
    Agent(String),
}

impl Author {
    async fn name(&self, queue: &Queue) -> String {
        match self {
            Self::Person => queue.user().await,
            Self::Agent(id) => id.clone(),
        }
    }
}

/// The queue's own repository, and those that `config` names.
pub(crate) fn repos(queue: &Queue, config: &WorkerConfig) -> Result<Repos, Error> {
    let store = queue
        .git()
        .ok_or_else(|| Error::invalid("the queue has no state folder"))?;
    Ok(Repos::new(store, config.repos.clone()))
}

/// This machine's clone of a repository. The error says how to give its settings.
fn open(repos: &Repos, name: &str) -> Result<CodeClone, Error> {
    repos
        .open(name)
        .map_err(|why| not_found(format!("{why}; name one that has with --config")))
}

/// Submits the operation that `build` returns when given the user's name.
async fn submit(queue: &Queue, build: impl FnOnce(String) -> Operation) -> Result<Outcome, Error> {
    queue.submit(build(queue.user().await)).await
}

/// The problems that will keep newly written tasks from running as their author expects.
fn problems_of<'a>(
    queue: &Queue,
    written: impl IntoIterator<Item = &'a Arc<Task>>,
) -> Vec<Problem> {
    problems::of_written(&queue.snapshot(), written, queue.clock().calendar())
}

fn bad_request(why: impl Into<String>) -> Error {
    Refusal::new(why.into()).because(Cause::BadRequest).into()
}

fn not_found(why: impl Into<String>) -> Error {
    Refusal::new(why.into()).because(Cause::NotFound).into()
}
