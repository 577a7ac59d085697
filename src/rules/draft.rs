//! The changes that one operation makes, gathered on a copy of the snapshot.

use std::sync::Arc;

use jiff::Timestamp;

use super::snapshot::Snapshot;
use super::{Decision, Outcome, Refusal};
use crate::model::commit::Transition;
use crate::model::document::Document;
use crate::model::ids::{self, Random};
use crate::model::record::State;
use crate::model::task::Task;
use crate::model::tree::{BlobId, Changed, Entry, Writes};
use crate::model::{fields, limits, path, text};

pub(super) struct Draft<'a> {
    pub(super) snapshot: Snapshot,
    pub(super) now: Timestamp,
    pub(super) random: &'a mut Random,
    pub(super) outcome: Outcome,
    writes: Writes,
    transitions: Vec<Transition>,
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

    /// Writes a task's file. Whatever we write we can read back, or it isn't written.
    pub(super) fn put(&mut self, file: &str, document: &Document) -> Result<Arc<Task>, Refusal> {
        self.write(file, Some(document.to_bytes().into()));
        let task = self.snapshot.task(file).cloned();
        task.ok_or_else(|| {
            Refusal(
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
        mut document: Document,
        state: State,
    ) -> Result<Arc<Task>, Refusal> {
        document.set(task.state_key, state.as_str());
        document.set("updated_at", &fields::stamp(self.now));
        let mut file = task.file.clone();
        if task.is_archived() && !state.is_finished() {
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

    /// A file for a new task that no other file resembles, even where case is ignored.
    pub(super) fn free_file(&mut self, id: &str) -> String {
        let crowded = self.snapshot.files_in_tasks() >= limits::FOLDER_ENTRIES;
        let folder = if crowded {
            format!("tasks/{}", ids::digest(id, 2))
        } else {
            "tasks".to_owned()
        };
        let stem = path::file_stem_for(id);
        let file = format!("{folder}/{stem}.json");
        if self.snapshot.has_namesake(&file) {
            format!("{folder}/{stem}-{}.json", self.random.id())
        } else {
            file
        }
    }

    pub(super) fn record(
        &mut self,
        action: &str,
        task: Option<&Task>,
        by: &str,
        note: Option<&str>,
    ) {
        self.transitions.push(Transition {
            action: action.to_owned(),
            task: task.map(|task| task.id.clone()),
            by: Some(by.to_owned()),
            file: task.map(|task| task.file.clone()),
            note: note.map(|note| text::abridge(note, 300)),
        });
    }
}
