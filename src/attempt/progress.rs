//! What outlasts an attempt: its checkpoints, its transcript, and its changes to other tasks.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use jiff::civil::Date;

use super::{Attempt, Staged, live};
use crate::format::checkpoint::{self, Checkpoint, Effect, Part};
use crate::format::code::Work;
use crate::format::task::Task;
use crate::format::transcript::{self, Entry, Pointer};
use crate::format::{limits, text};
use crate::queue::{Error, ErrorKind};
use crate::rules::features::agenda::shifts;
use crate::rules::features::delegate;
use crate::rules::lifecycle::progress::{self, Progress};
use crate::rules::snapshot::Snapshot;

/// The name of the checkpoint part that holds the state passed to [`Attempt::checkpoint`].
const OWN_STATE: &str = "state";

/// What the queue gets in place of a checkpoint that is kept elsewhere.
#[derive(Default)]
pub(super) struct StandIn {
    /// `None` until there is something to point to.
    checkpoint: Option<Checkpoint>,
    /// How many effects had been staged when the real checkpoint was saved.
    acts: usize,
}

/// One state of an attempt's checkpoint, with its transcript.
pub(crate) struct Edition {
    pub(crate) number: u64,
    pub(crate) checkpoint: Checkpoint,
    acts: usize,
}

impl Attempt {
    /// Saves the work's state, up to 32 MiB. The checkpoint goes out within a third of the lease, so a
    /// crash can lose the latest checkpoints. Any later attempt finds the state in [`Self::resumed`].
    pub fn checkpoint(&self, state: impl Into<Vec<u8>>) -> Result<(), Error> {
        self.save(self.checkpoint_of(state.into()))
            .map_err(Error::invalid)
    }

    /// The next checkpoint, with `state` as its only part.
    pub(crate) fn checkpoint_of(&self, state: Vec<u8>) -> Checkpoint {
        let mut checkpoint = Checkpoint {
            turn: self.saved_now().turn + 1,
            ..Checkpoint::default()
        };
        checkpoint.set(OWN_STATE, state);
        checkpoint
    }

    /// The latest [checkpoint](Self::checkpoint) of this task, from this attempt or an earlier one.
    /// An edit of what the task asks for, or a `reset`, discards it.
    pub fn resumed(&self) -> Option<Vec<u8>> {
        self.saved_now().get(OWN_STATE).map(<[u8]>::to_vec)
    }

    /// Reads the checkpoint that an earlier attempt left. The worker calls this before the executor starts.
    pub(crate) async fn load(&self) -> Result<(), Error> {
        let Some(resume) = progress::usable(&self.task) else {
            return Ok(());
        };
        let mut checkpoint = Checkpoint {
            turn: resume.turn,
            ..Checkpoint::default()
        };
        for file in progress::files(&self.snapshot, &self.task) {
            let name = file.strip_prefix(&checkpoint::folder(&resume.token));
            if let Some(name) = name.filter(|name| checkpoint::is_part_name(name))
                && let Some(bytes) = self.queue.read_at(&self.snapshot, &file).await?
            {
                checkpoint.set(name, bytes);
                checkpoint.check_size().map_err(|why| {
                    Error::invalid(format!("{why}; `reset` starts the task over"))
                })?;
            }
        }
        self.restore(checkpoint);
        Ok(())
    }

    /// Takes `checkpoint`, with its transcript, as what earlier attempts left.
    pub(crate) fn restore(&self, mut checkpoint: Checkpoint) {
        let told = checkpoint.parts.remove(checkpoint::TRANSCRIPT);
        let mut staged = self.staged();
        staged.transcript = told
            .map(|part| transcript::parse(&part.bytes))
            .unwrap_or_default();
        staged.saved = checkpoint;
    }

    /// Keeps the checkpoint and the transcript out of the queue from now on, which gets only what is given
    /// to [`Self::point_to`]. Returns where an earlier attempt has kept them, if one has.
    pub(crate) fn keep_elsewhere(&self) -> Option<Pointer> {
        let mut staged = self.staged();
        staged.stand_in = Some(StandIn::default());
        staged.transcript.first()?.elsewhere.clone()
    }

    /// The checkpoint as it now is, unless this attempt has added nothing to it.
    pub(crate) fn edition(&self) -> Option<Edition> {
        let staged = self.staged();
        Some(Edition {
            number: staged.edition,
            checkpoint: staged.whole()?,
            acts: staged.saved_acts,
        })
    }

    /// Whether `edition` was saved after effects that can land only once the queue points to it.
    pub(crate) fn has_effects_in(&self, edition: &Edition) -> bool {
        edition.acts > self.staged().checkpointed_acts()
    }

    /// Has the queue point to where `edition` is kept or, with `None`, to nothing.
    pub(crate) fn point_to(&self, pointer: Option<Pointer>, edition: &Edition) {
        let checkpoint = pointer.map(|pointer| {
            let said = format!("the transcript is kept in the repository {}", pointer.repo);
            let entry = Entry {
                elsewhere: Some(pointer),
                ..Entry::new(transcript::Kind::Note, said)
            };
            let mut checkpoint = Checkpoint {
                turn: edition.checkpoint.turn,
                ..Checkpoint::default()
            };
            checkpoint.set(checkpoint::TRANSCRIPT, transcript::to_bytes(&[entry]));
            checkpoint
        });
        self.staged().stand_in = Some(StandIn {
            checkpoint,
            acts: edition.acts,
        });
    }

    /// Reads the agent's latest summary from before today. The worker calls this before the executor starts.
    pub(crate) async fn recall(&self) -> Result<(), Error> {
        let now = self.queue.clock().calendar();
        let Some((day, file)) = shifts::last_summary(&self.snapshot, self.agent(), now) else {
            return Ok(());
        };
        let bytes = match self.queue.read_at(&self.snapshot, file).await {
            // A file that is too large to be a summary must not fail every task of its agent.
            Err(error) if error.kind() == ErrorKind::Invalid => None,
            read => read?,
        };
        let summary = bytes.as_deref().and_then(text::decode);
        self.staged().summary =
            summary.map(|it| (day, text::abridge(it.trim(), shifts::SUMMARY_BYTES)));
        Ok(())
    }

    /// The day and the text of the summary that [`Self::recall`] read.
    pub(crate) fn summary(&self) -> Option<(Date, String)> {
        self.staged().summary.clone()
    }

    /// The latest checkpoint: this attempt's, or else the one that an earlier attempt left for the
    /// task as it is now. Empty if there is none.
    pub(crate) async fn saved(&self) -> Result<Checkpoint, Error> {
        Ok(self.saved_now())
    }

    fn saved_now(&self) -> Checkpoint {
        self.staged().saved.clone()
    }

    /// Replaces the checkpoint. It goes out with one of the worker's commits or at the attempt's end, along with
    /// the transcript and every effect staged so far. A checkpoint over `limits::CHECKPOINT_BYTES` or
    /// `limits::CHECKPOINT_PARTS` is refused, and the previous checkpoint is kept.
    pub(crate) fn save(&self, mut checkpoint: Checkpoint) -> Result<(), String> {
        checkpoint.parts.remove(checkpoint::TRANSCRIPT);
        checkpoint.check_size()?;
        let last = self.saved_now();
        for (name, part) in &mut checkpoint.parts {
            if !checkpoint::is_part_name(name) {
                return Err(format!("\"{name}\" can't name a part of a checkpoint"));
            }
            if last
                .parts
                .get(name)
                .is_none_or(|known| known.blob != part.blob)
                && let Cow::Owned(clean) = self.secrets.scrub_bytes(&part.bytes)
            {
                *part = Part::new(clean.into());
            }
        }
        let mut staged = self.staged();
        (staged.saved, staged.saved_acts) = (checkpoint, staged.acts.len());
        staged.edition += 1;
        Ok(())
    }

    /// Has the checkpoint pushed now, where it would wait for the worker's next commit.
    pub(crate) fn hurry(&self) {
        self.staged().is_urgent = true;
        self.queue.wake();
    }

    /// Adds to the transcript, and shows the entry to `log --follow`. Long text is abridged.
    pub(crate) fn note(&self, mut entry: Entry) {
        let clean = |said: &str, most| text::abridge(&self.secrets.scrub(said), most);
        entry.text = clean(&entry.text, limits::TRANSCRIPT_ENTRY_BYTES);
        entry.tool = entry.tool.map(|tool| clean(&tool, 100));
        if let Some(store) = self.queue.git() {
            let line = live::Line {
                time: self.queue.clock().calendar(),
                task: self.task.id.clone(),
                agent: self.agent().to_owned(),
                entry: entry.clone(),
            };
            live::append(&store.folder, &line);
        }
        let mut staged = self.staged();
        transcript::append(&mut staged.transcript, entry);
        staged.edition += 1;
    }

    /// A person's answer, if the task was waiting for one.
    pub(crate) fn answer(&self) -> Option<&str> {
        progress::usable(&self.task)?.answer.as_deref()
    }

    /// Stages a change to another task, if the rules allow it on [`Self::view`].
    pub(crate) fn act(&self, mut act: Effect) -> Result<(), String> {
        let texts = match &mut act {
            Effect::Create { task: said }
            | Effect::Edit { fields: said, .. }
            | Effect::Cancel { id: said }
            | Effect::Reopen { reason: said } => vec![said],
            Effect::Prefer(said) => vec![&mut said.category, &mut said.value, &mut said.evidence],
            Effect::Do(effect) => effect.texts(),
            Effect::Spread { tasks } => tasks.iter_mut().collect(),
        };
        for said in texts {
            *said = self.secrets.scrub(said);
        }
        // `Reopen` isn't checked: the merge is refused for its own reason, whether or not the task
        // whose commit it merges can be reopened.
        if !matches!(act, Effect::Reopen { .. }) {
            self.rehearse(Some(act.clone())).1?;
        }
        self.staged().acts.push(act);
        Ok(())
    }

    /// Names the subtasks that the task is to be suspended for.
    pub(crate) fn await_subtasks(&self, ids: Vec<String>) {
        self.staged().awaited = ids;
    }

    /// The latest snapshot of the queue, with this attempt's effects applied.
    pub(crate) fn view(&self) -> Snapshot {
        self.rehearse(None).0
    }

    fn rehearse(&self, another: Option<Effect>) -> (Snapshot, Result<(), String>) {
        let (snapshot, acts) = (self.queue.snapshot(), self.staged().acts.clone());
        let now = snapshot.task(&self.task.file).zip(self.task.claim.as_ref());
        let unlanded = now.map_or(&acts[..], |(task, claim)| {
            progress::unlanded(task, &claim.token, &acts)
        });
        let acts: Vec<_> = unlanded.iter().cloned().chain(another).collect();
        let (view, last) =
            delegate::rehearse(&snapshot, &self.task, &acts, self.queue.clock().calendar());
        (view, last.map_err(|refusal| refusal.message))
    }

    /// Notes the commit that this attempt pushed. The commit is recorded however the attempt ends.
    pub(crate) fn record_work(&self, work: Work) {
        self.staged().work = Some(work);
    }

    /// Asks for a grace period of `time` after cancellation, in which the executor can save its work.
    pub(crate) fn wind_down_for(&self, time: Duration) {
        self.staged().wind_down = time;
    }
}

impl Staged {
    /// The checkpoint for the queue, unless this attempt has added nothing to it.
    pub(crate) fn checkpoint(&self) -> Option<Checkpoint> {
        match &self.stand_in {
            Some(stand_in) => stand_in.checkpoint.clone(),
            None => self.whole(),
        }
    }

    /// How many effects land with [`Self::checkpoint`].
    fn checkpointed_acts(&self) -> usize {
        self.stand_in.as_ref().map_or(self.saved_acts, |it| it.acts)
    }

    fn whole(&self) -> Option<Checkpoint> {
        let mut checkpoint = (self.edition > 0).then(|| self.saved.clone())?;
        if !self.transcript.is_empty() {
            checkpoint.set(
                checkpoint::TRANSCRIPT,
                transcript::to_bytes(&self.transcript),
            );
        }
        Some(checkpoint)
    }

    /// The progress to include in the worker's next commit, if there is any.
    pub(crate) fn progress(&self, task: &Arc<Task>) -> Option<Progress> {
        let token = &task
            .claim
            .as_ref()
            .filter(|_| self.edition > 0 || self.purse.usage != Default::default())?
            .token;
        Some(Progress {
            token: token.clone(),
            funding: self.purse.funding(task),
            checkpoint: self.checkpoint(),
            acts: self.acts[..self.checkpointed_acts()].to_vec(),
        })
    }

    /// The effects that land if the attempt ends with no result: those saved with a checkpoint, and
    /// any `Reopen`. A retry would repeat the others.
    pub(crate) fn acts_that_stand(&self) -> Vec<Effect> {
        let (saved, later) = self.acts.split_at(self.checkpointed_acts());
        let verdicts = later
            .iter()
            .filter(|act| matches!(act, Effect::Reopen { .. }));
        saved.iter().chain(verdicts).cloned().collect()
    }
}
