//! Where an attempt works: a desk with its inputs and any checkout, and the check of what it did there.

mod briefing;
mod changes;
mod check;
pub(crate) mod folder;
pub(crate) mod inputs;
mod saved;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;

use super::{Blame, Failure};
use crate::attempt::Attempt;
use crate::computer::{Computers, Desk};
use crate::config::code::{CheckConfig, RepoConfig};
use crate::git::remote::Remote;
use crate::model::checkpoint::Checkpoint;
use crate::model::path::QueuePath;
use crate::model::secrets::Secrets;
use briefing::Briefing;
use changes::{Change, Changes, Tracker};
use check::{Check, broken};
use folder::Folder;
use inputs::no_folder;
use saved::{Manifest, Packed};

/// How long the hands have to stop, once the attempt is cancelled.
const HANDS_WIND_DOWN: Duration = Duration::from_secs(3);
/// How long it may take, after that, to save and push what they did.
const WIND_DOWN: Duration = Duration::from_secs(120);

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
    /// The keys that the worker knows. No file that holds one is saved or pushed.
    pub(crate) secrets: Secrets,
}

/// A desk that is laid out for one attempt, with the files of its last checkpoint.
pub(crate) struct Bench {
    pub(crate) desk: Desk,
    /// The folder, relative to the desk's, that holds attachments and dependencies' outputs.
    pub(crate) inputs: &'static str,
    /// For the prompt: what the folder holds, and what will be done with it. May be empty.
    pub(crate) briefing: String,
    outputs: Vec<QueuePath>,
    secrets: Secrets,
    tracker: Arc<Mutex<Tracker>>,
    /// The result of an earlier attempt that did all the work and couldn't deliver it.
    finished: Option<String>,
}

impl Workshop {
    /// Lays out a bench, has `hands` work at it, and then collects, checks and pushes what they did.
    pub(crate) async fn run(
        &self,
        attempt: &Attempt,
        hands: &dyn Hands,
    ) -> Result<String, Failure> {
        let check = Check::of(self, attempt)?;
        let laid_out = self.lay_out(attempt, check.as_ref());
        let bench = unless_cancelled(attempt, Duration::ZERO, laid_out).await?;
        attempt.wind_down_for(WIND_DOWN);
        let worked = match &bench.finished {
            Some(result) => Ok(result.clone()),
            None => unless_cancelled(attempt, HANDS_WIND_DOWN, hands.work(attempt, &bench)).await,
        };
        // Before the check, so that nothing which it writes is taken for the work.
        let mut packed = bench.pack(bench.changes().await?).await?;
        let worked = worked.and_then(|result| {
            let tracker = bench.tracker.lock().unwrap_or_else(PoisonError::into_inner);
            inputs::collect(attempt, &tracker.folder).map(|()| result)
        });
        keep(attempt, &packed).await;
        let result = worked?;
        let verdict = match &check {
            Some(check) => check.run(attempt, &bench.desk, &result).await,
            None => Ok(Ok(())),
        };
        let verdict = verdict.and_then(|verdict| verdict.map_err(Failure::new));
        if matches!(&verdict, Err(failure) if matches!(failure.blame, Blame::Worker(_)))
            && packed.finish(&self.secrets.scrub(&result))
        {
            keep(attempt, &packed).await;
        }
        verdict.map(|()| result)
    }

    /// Does a task whose type is `code::MERGE_STEP` or `code::HOOK_STEP`.
    pub(crate) async fn step(&self, _attempt: &Attempt) -> Result<String, Failure> {
        Err(Failure::not_now("no repository is set up"))
    }

    async fn lay_out(
        &self,
        attempt: &Attempt,
        check: Option<&Check<'_>>,
    ) -> Result<Bench, Failure> {
        let desk = self.computers.desk(attempt.agent()).await.map_err(broken)?;
        if let Some(check) = check {
            check.probe(&desk).await?;
        }
        let checkpoint = attempt.saved().await.map_err(Failure::reading)?;
        let mut manifest = Manifest::read(&checkpoint);
        let mut briefing = Briefing::default();
        let folder = Folder(desk.files().map_err(no_folder)?);
        let laid_out = inputs::lay_out(attempt, &folder, inputs::INPUTS).await?;
        if !laid_out.is_empty() {
            let names = laid_out.keys().map(|path| path.to_string_lossy());
            briefing.say(briefing::INPUTS, &[&briefing::list(names, laid_out.len())]);
        }
        let (manifest, folder) = blocking(move || {
            manifest.restore(&checkpoint, &folder);
            (manifest, folder)
        })
        .await?;
        if !manifest.files.is_empty() {
            let names = briefing::list(manifest.files.keys(), manifest.files.len());
            briefing.say(briefing::RESTORED, &[&names]);
        }
        if manifest.left_out_count > 0 {
            let names = briefing::list(&manifest.left_out, manifest.left_out_count);
            briefing.say(briefing::LEFT_OUT, &[&names]);
        }
        if let Some(check) = check {
            briefing.say(briefing::CHECK, &[check.name, &check.command()]);
        }
        desk.upload().await.map_err(broken)?;
        Ok(Bench {
            desk,
            inputs: inputs::INPUTS,
            briefing: briefing.finish(),
            outputs: attempt.task().outputs.clone(),
            secrets: self.secrets.clone(),
            tracker: Arc::new(Mutex::new(Tracker::new(folder, laid_out))),
            finished: manifest.result,
        })
    }
}

impl Bench {
    /// Puts the files written so far into `checkpoint`, as the parts whose names start with `bench`.
    pub(crate) async fn save(&self, checkpoint: &mut Checkpoint) -> Result<(), Failure> {
        self.pack(self.changes().await?).await?.put_into(checkpoint);
        Ok(())
    }

    async fn changes(&self) -> Result<Arc<Changes>, Failure> {
        self.tracking(|tracker| {
            let (files, unseen) = tracker.folder.walk();
            let mut changes = tracker.changes(files);
            let unfit = |folder| (folder, Change::Unfit("wasn't looked into".to_owned()));
            changes.extend(unseen.into_iter().map(unfit));
            Arc::new(changes)
        })
        .await
    }

    async fn pack(&self, changes: Arc<Changes>) -> Result<Packed, Failure> {
        let (outputs, secrets) = (self.outputs.clone(), self.secrets.clone());
        self.tracking(move |tracker| Packed::of(tracker, &changes, &outputs, &secrets))
            .await
    }

    async fn tracking<T: Send + 'static>(
        &self,
        act: impl FnOnce(&mut Tracker) -> T + Send + 'static,
    ) -> Result<T, Failure> {
        let tracker = self.tracker.clone();
        blocking(move || act(&mut tracker.lock().unwrap_or_else(PoisonError::into_inner))).await
    }
}

/// Saves the files beside whatever conversation the hands have saved. Returns whether that worked.
async fn keep(attempt: &Attempt, packed: &Packed) -> bool {
    let kept = async {
        let mut checkpoint = attempt.saved().await.map_err(|error| error.to_string())?;
        if packed.is_empty() && !Manifest::is_in(&checkpoint) {
            return Ok(());
        }
        packed.put_into(&mut checkpoint);
        attempt.save(checkpoint)
    };
    let warn = |why: &String| tracing::warn!("{}'s files weren't saved: {why}", attempt.task().id);
    kept.await.inspect_err(warn).is_ok()
}

async fn unless_cancelled<T>(
    attempt: &Attempt,
    grace: Duration,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let overstayed = async {
        attempt.cancelled().await;
        tokio::time::sleep(grace).await;
    };
    tokio::select! {
        biased;
        done = work => done,
        () = overstayed => Err(Failure::new("the attempt was stopped")),
    }
}

async fn blocking<T: Send + 'static>(
    act: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Failure> {
    Ok(tokio::task::spawn_blocking(act).await?)
}
