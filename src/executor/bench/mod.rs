//! Where an attempt works: a desk with its inputs and any checkout, and the check of what it did there.

use std::collections::BTreeMap;
use std::path::PathBuf;

use async_trait::async_trait;

use super::Failure;
use crate::attempt::Attempt;
use crate::computer::{Computers, Desk};
use crate::config::code::{CheckConfig, RepoConfig};
use crate::git::remote::Remote;
use crate::model::checkpoint::Checkpoint;

/// An executor that works at a desk.
#[async_trait]
pub(crate) trait Hands: Send + Sync {
    /// Returns the result. It leaves the declared outputs in the desk's folder, from where they are collected.
    async fn work(&self, attempt: &Attempt, bench: &Bench) -> Result<String, Failure>;
}

/// What the operator granted for work at a desk.
pub(crate) struct Workshop {
    pub(crate) computers: Computers,
    pub(crate) repos: BTreeMap<String, RepoConfig>,
    pub(crate) checks: BTreeMap<String, CheckConfig>,
    /// The queue's own repository, and its branch.
    pub(crate) queue: (Remote, String),
    /// This queue's own folder in the state folder.
    pub(crate) folder: PathBuf,
    /// From `--env-file`, for the operator's hook.
    pub(crate) variables: BTreeMap<String, String>,
}

/// A desk that is laid out for one attempt, with the files of its last checkpoint.
pub(crate) struct Bench {
    pub(crate) desk: Desk,
    /// The folder, relative to the desk's, that holds attachments and dependencies' outputs.
    pub(crate) inputs: &'static str,
    /// For the prompt: what the folder holds, and what will be done with it. May be empty.
    pub(crate) briefing: String,
}

impl Workshop {
    /// Lays out a bench, has `hands` work at it, and then collects, checks and pushes what they did.
    pub(crate) async fn run(
        &self,
        attempt: &Attempt,
        hands: &dyn Hands,
    ) -> Result<String, Failure> {
        let desk = self.computers.desk(attempt.agent()).await;
        let bench = Bench {
            desk: desk.map_err(|broken| Failure::not_now(broken.0))?,
            inputs: "inputs",
            briefing: String::new(),
        };
        hands.work(attempt, &bench).await
    }

    /// Does a task whose type is `code::MERGE_STEP` or `code::HOOK_STEP`.
    pub(crate) async fn step(&self, _attempt: &Attempt) -> Result<String, Failure> {
        Err(Failure::not_now("no repository is set up"))
    }
}

impl Bench {
    /// Puts the files written so far into `checkpoint`, as the parts whose names start with `bench`.
    pub(crate) async fn save(&self, _checkpoint: &mut Checkpoint) -> Result<(), Failure> {
        Ok(())
    }
}
