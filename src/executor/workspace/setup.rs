//! Runs a repository's set-up, and tells one that is broken from one that a task's changes have broken.

use std::time::Duration;

use super::check::{Check, Subject, Unpassed, broken};
use super::{WorkspaceConfig, cache, fault_for_good};
use crate::attempt::{Attempt, Failure, Trouble};
use crate::code_repo::{CodeClone, Oid};
use crate::computer::WorkDir;
use crate::git::objects::Author;
use crate::rules::policy::route::Cure;

/// A repository that is checked out for an agent.
#[derive(Clone, Copy)]
pub(super) struct Site<'a> {
    pub(super) repo: &'a str,
    pub(super) clone: &'a CodeClone,
    pub(super) agent: &'a str,
    pub(super) author: &'a Author,
    /// A commit with no task's unmerged work in it. Only a set-up on that one fills the cache.
    pub(super) untouched: Option<Oid>,
}

impl WorkspaceConfig {
    /// A new working directory with a checkout of `commits`: a base, and a head.
    pub(super) async fn fresh_checkout(
        &self,
        site: Site<'_>,
        commits: (Oid, Oid),
    ) -> Result<WorkDir, Failure> {
        let work_dir = self.computers.work_dir(site.agent).await.map_err(broken)?;
        let written = self
            .repos
            .check_out(site.clone, work_dir.folder(), commits, site.author)
            .await;
        written.map(|_| work_dir).map_err(fault_for_good)
    }

    /// Runs the repository's set-up, if it has one. The inner error says why it fails with the changes in
    /// `work_dir`, though it works without them.
    pub(super) async fn set_up(
        &self,
        attempt: &Attempt,
        site: Site<'_>,
        work_dir: &mut WorkDir,
        is_untouched: bool,
    ) -> Result<Result<(), String>, Failure> {
        let Some(setup) = self.setup(site.repo) else {
            return Ok(Ok(()));
        };
        // Two runs must end before the attempt's time does, which would spend the attempt.
        let deadline = attempt.snapshot.timeout(attempt.task()) / 3;
        let untouched = site.untouched.filter(|_| is_untouched);
        let Err(mut unpassed) = install(
            &setup,
            site,
            work_dir,
            untouched,
            deadline,
            attempt.cancelled(),
        )
        .await?
        else {
            setup.note_refused(attempt, work_dir);
            return Ok(Ok(()));
        };
        // On the untouched base this is a second try, which gets past a hiccup of the network.
        if let Some(commit) = site.untouched {
            let mut other = self.fresh_checkout(site, (commit, commit)).await?;
            match install(
                &setup,
                site,
                &mut other,
                Some(commit),
                deadline,
                attempt.cancelled(),
            )
            .await?
            {
                Ok(()) if is_untouched => return Err(Failure::not_now(unpassed.why)),
                Ok(()) => return Ok(Err(unpassed.why)),
                Err(there) => unpassed = there,
            }
        }
        let why = unpassed
            .missing
            .map_or(unpassed.why, |program| setup.lacks(&program));
        Err(Failure::trouble(
            why,
            Trouble {
                cure: Some(Cure::Settings),
                wait: None,
                is_up: Some(false),
            },
        ))
    }
}

/// Runs `setup` in a new checkout. If that is of the `untouched` commit, what it downloads is kept.
pub(super) async fn install(
    setup: &Check<'_>,
    site: Site<'_>,
    work_dir: &mut WorkDir,
    untouched: Option<Oid>,
    deadline: Duration,
    cancel: impl Future<Output = ()> + Send,
) -> Result<Result<(), Unpassed>, Failure> {
    cache::lend(site.clone, work_dir).await?;
    let verdict = setup
        .run(
            work_dir,
            Subject {
                deadline,
                ..Subject::default()
            },
            cancel,
        )
        .await?;
    Box::pin(work_dir.download())
        .await
        .map_err(|uncopied| broken(uncopied.into()))?;
    if let Some(commit) = untouched.filter(|_| verdict.is_ok()) {
        cache::keep(
            site.clone,
            work_dir,
            format!("{commit} {}", setup.command()),
        )
        .await?;
    }
    Ok(verdict)
}
