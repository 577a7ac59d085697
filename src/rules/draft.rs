//! The changes that one operation makes, gathered on a copy of the snapshot.

use std::sync::Arc;

use jiff::Timestamp;

use super::snapshot::Snapshot;
use super::{Decision, Outcome, Refusal};
use crate::format::commit::{CommitAction, Transition};
use crate::format::document::Document;
use crate::format::ids::Random;
use crate::format::record::State;
use crate::format::task::{BEFORE_STALE, OUTDATED, RESULT_HASH, SKIP_REASON, Task};
use crate::format::tree::{BlobId, Changed, Entry, Writes};
use crate::format::{fields, limits, path, spec, text};

pub(super) struct Draft<'a> {
    pub(super) snapshot: Snapshot,
    pub(super) now: Timestamp,
    pub(super) random: &'a mut Random,
    pub(super) outcome: Outcome,
    writes: Writes,
    transitions: Vec<Transition>,
    /// The subfolders of `tasks/` with a lower number than this are known to be full.
    subfolder: usize,
}

impl<'a> Draft<'a> {
    pub(super) fn new(snapshot: &Snapshot, now: Timestamp, random: &'a mut Random) -> Self {
        Self {
            snapshot: snapshot.clone(),
            now,
            random,
            outcome: Outcome::default(),
            writes: Writes::new(),
            transitions: Vec::new(),
            subfolder: 0,
        }
    }

    pub(super) fn into_decision(self) -> Decision {
        Decision {
            snapshot: self.snapshot,
            writes: self.writes,
            transitions: self.transitions,
            outcome: self.outcome,
        }
    }

    /// Runs `step`, and keeps none of its changes if it is refused.
    pub(super) fn all_or_nothing(
        &mut self,
        step: impl FnOnce(&mut Draft<'_>) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let mut trial = Draft::new(&self.snapshot, self.now, self.random);
        step(&mut trial)?;
        self.snapshot = trial.snapshot;
        self.outcome.tasks.extend(trial.outcome.tasks);
        self.writes.extend(trial.writes);
        self.transitions.extend(trial.transitions);
        Ok(())
    }

    /// Runs `step` on each item, and skips the items for which it is refused.
    pub(super) fn each<T>(
        &mut self,
        items: &[T],
        step: impl Fn(&mut Draft<'_>, &T) -> Result<(), Refusal>,
    ) {
        // Each trial copies the parts of the snapshot that it changes, so first try all the items
        // in one trial.
        if self
            .all_or_nothing(|draft| items.iter().try_for_each(|item| step(draft, item)))
            .is_err()
        {
            for item in items {
                let _ = self.all_or_nothing(|draft| step(draft, item));
            }
        }
    }

    pub(super) fn write(&mut self, path: &str, content: Option<Arc<[u8]>>) {
        let entry = content
            .as_deref()
            .map(|bytes| Entry::File(BlobId::of(bytes)));
        self.snapshot.apply(&Changed {
            path: path.to_owned(),
            entry,
            content: content.clone(),
        });
        self.writes.insert(path.to_owned(), content);
    }

    /// Writes a task's file. Refused if the file can't be read back as a task.
    pub(super) fn put(&mut self, file: &str, document: &Document) -> Result<Arc<Task>, Refusal> {
        self.put_bytes(file, document.to_bytes())
    }

    pub(super) fn put_bytes(&mut self, file: &str, bytes: Vec<u8>) -> Result<Arc<Task>, Refusal> {
        self.write(file, Some(bytes.into()));
        let task = self.snapshot.task(file).cloned();
        task.ok_or_else(|| {
            Refusal::new(
                self.snapshot
                    .flaw(file)
                    .map(|flaw| flaw.cause.clone())
                    .unwrap_or_default(),
            )
        })
    }

    /// Rewrites `task` as `document` in `state`. An unfinished task never stays under `done/`.
    pub(super) fn rewrite(
        &mut self,
        task: &Task,
        document: Document,
        state: State,
    ) -> Result<Arc<Task>, Refusal> {
        self.rewrite_as(task, document, state, !state.is_finished())
    }

    /// [`Self::rewrite`] for tasks that may be many. An archived one goes back to `tasks/`, to be
    /// archived anew: changed in place, it would be read at every start.
    pub(super) fn rewrite_live(
        &mut self,
        task: &Task,
        document: Document,
        state: State,
    ) -> Result<Arc<Task>, Refusal> {
        self.rewrite_as(task, document, state, true)
    }

    fn rewrite_as(
        &mut self,
        task: &Task,
        mut document: Document,
        state: State,
        is_live: bool,
    ) -> Result<Arc<Task>, Refusal> {
        document.set(task.state_key, state.as_str());
        document.set("updated_at", &fields::stamp(self.now));
        if state != State::Skipped {
            document.remove(SKIP_REASON);
        }
        if state == State::Completed && document.has_key("group") {
            document.set(RESULT_HASH, &spec::result_hash(&document));
        } else {
            document.remove(RESULT_HASH);
        }
        if (document.get("spec")).is_none_or(|spec| spec.get().trim_matches('"') != OUTDATED) {
            document.remove(BEFORE_STALE);
        }
        let mut file = task.file.clone();
        if task.is_archived() && is_live {
            self.write(&file, None);
            file = self.free_file(&task.id);
            if document.get("id").is_none() {
                document.set_first("id", &task.id);
            }
        }
        let task = self.put(&file, &document)?;
        self.outcome.tasks.push(task.clone());
        Ok(task)
    }

    /// A path for a new task's file that clashes with no existing path, even where case is ignored.
    pub(super) fn free_file(&mut self, id: &str) -> String {
        let folder = self.folder_with_room();
        let stem = path::file_stem_for(id);
        let file = format!("{folder}/{stem}.json");
        if self.snapshot.has_namesake(&file) {
            format!("{folder}/{stem}-{}.json", self.random.id())
        } else {
            file
        }
    }

    /// `tasks/` while it has room, and then numbered subfolders in turn. Tasks that are added
    /// together tend to run together, so a commit rewrites few folders.
    fn folder_with_room(&mut self) -> String {
        if self.snapshot.files_in("tasks") < limits::FOLDER_ENTRIES || !self.may_be_folder("tasks")
        {
            return "tasks".to_owned();
        }
        loop {
            let folder = format!(
                "tasks/{:02x}/{:02x}",
                self.subfolder / 256,
                self.subfolder % 256
            );
            if self.snapshot.files_in(&folder) < limits::SUBFOLDER_ENTRIES
                && self.may_be_folder(&folder)
            {
                return folder;
            }
            self.subfolder += 1;
        }
    }

    /// The shard folder under `base` for a name whose hash is `digits`, or its subfolder if the
    /// shard is full.
    pub(super) fn shard(&self, base: &str, digits: &str) -> String {
        let shard = format!("{base}/{}", &digits[..2]);
        if self.snapshot.files_in(&shard) < limits::SHARD_ENTRIES {
            shard
        } else {
            format!("{shard}/{}", &digits[2..4])
        }
    }

    /// Whether no file stands where `folder`, or a folder above it, would be.
    pub(super) fn may_be_folder(&self, folder: &str) -> bool {
        path::folders(folder)
            .chain([folder])
            .all(|folder| self.snapshot.namesake(folder).is_none())
    }

    /// The author of the draft's first transition.
    pub(super) fn author(&self) -> &str {
        let first = self.transitions.first();
        first.and_then(|it| it.by.as_deref()).unwrap_or("gitcrew")
    }

    pub(super) fn record_run(
        &mut self,
        action: CommitAction,
        run: &str,
        by: &str,
        note: Option<&str>,
    ) {
        self.transitions.push(Transition {
            action,
            task: Some(run.to_owned()),
            by: Some(by.to_owned()),
            file: None,
            note: note.map(str::to_owned),
        });
    }

    pub(super) fn record(
        &mut self,
        action: CommitAction,
        task: Option<&Task>,
        by: &str,
        note: Option<&str>,
    ) {
        self.transitions.push(Transition {
            action,
            task: task.map(|task| task.id.clone()),
            by: Some(by.to_owned()),
            file: task.map(|task| task.file.clone()),
            note: note.map(|note| text::abridge(note, 300)),
        });
    }
}
