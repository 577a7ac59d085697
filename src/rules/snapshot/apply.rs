//! Keeps the snapshot and its indexes current, one changed file at a time.

use std::sync::Arc;

use imbl::OrdSet;

use super::{Lane, Name, Rank, Snapshot, file_key, set};
use crate::format::document::ParseError;
use crate::format::file_kind::FileKind;
use crate::format::flow::run::RunFile;
use crate::format::ledger::Ledger;
use crate::format::limits;
use crate::format::record::State;
use crate::format::registry::Registry;
use crate::format::settings::Settings;
use crate::format::task::Task;
use crate::format::tree::{Changed, Entry};

const FEW: usize = 16;

impl Snapshot {
    pub(crate) fn apply(&mut self, changed: &Changed) {
        let Changed {
            path,
            entry,
            content,
        } = changed;
        self.open_closed_runs(path);
        let before = match entry {
            Some(entry) => self.files.insert(file_key(path), *entry),
            None => self.files.remove(&file_key(path)),
        };
        if let Some((folder, _)) = path
            .rsplit_once('/')
            .filter(|_| entry.is_some() != before.is_some())
        {
            let files = self.folders.entry(folder.into()).or_default();
            *files = if entry.is_some() {
                *files + 1
            } else {
                *files - 1
            };
        }
        let Some(kind) = FileKind::of(path) else {
            return;
        };
        let content = entry.map(|entry| match (entry, content) {
            (Entry::Link, _) => Err(ParseError::new(
                "it is a link or a submodule, and neither is followed",
            )),
            (Entry::Misnamed, _) => Err(ParseError::new("its name isn't UTF-8; rename it")),
            (_, None) => Err(ParseError::new(limits::too_large(
                "the file",
                limits::TASK_BYTES,
            ))),
            (_, Some(bytes)) => Ok(&**bytes),
        });
        match kind {
            FileKind::Registry => {
                let read = content.map_or(Ok(Registry::default()), |content| {
                    content.and_then(Registry::parse)
                });
                self.registry_flaw = read.as_ref().err().cloned();
                self.registry = Arc::new(read.unwrap_or_default());
            }
            FileKind::Settings => {
                let read = content
                    .map(|content| content.map_or_else(Settings::unreadable, Settings::parse));
                self.settings = Arc::new(read.unwrap_or_default());
            }
            FileKind::Ledger(day) => {
                self.replace_ledger(day, content.map(|content| content.and_then(Ledger::parse)));
            }
            FileKind::Role => self.team.apply(path, content),
            FileKind::Flow => self.replace_flow(path, content),
            FileKind::Run => {
                let read = content.map(|content| RunFile::parse(path, content?).map(Arc::new));
                self.replace_run(path, read);
            }
            FileKind::Memory(kind) => self.memory.apply(kind, path, content),
            FileKind::Agenda(kind) => self.agenda.apply(kind, path, content),
            FileKind::Task => self.replace_task(
                path.as_str().into(),
                content.map(|content| content.and_then(|bytes| Task::parse(path, bytes))),
            ),
        }
    }

    fn replace_task(&mut self, file: Name, read: Option<Result<Task, ParseError>>) {
        if !self.unreadable.is_empty() {
            self.unreadable.remove(&file);
        }
        let new = match read {
            Some(Err(flaw)) => {
                self.unreadable.insert(file.clone(), flaw);
                None
            }
            Some(Ok(task)) => Some(Arc::new(task)),
            None => None,
        };
        let old = self.task(&file).cloned();
        let mut ids: Vec<_> = (old.iter().chain(&new))
            .filter(|task| self.dependents(&task.id).next().is_some())
            .map(|task| (task.id.clone(), self.is_answered(&task.id)))
            .collect();
        ids.dedup();
        let loaded = match &new {
            Some(new) => self.tasks.insert(file.clone(), new.clone()),
            None => self.tasks.remove(&file),
        };
        if old.is_some() && loaded.is_none() {
            self.unsealed.insert(file.clone());
        }
        self.index(&file, loaded.as_deref(), new.as_deref());
        self.index_review(&file, loaded.as_deref(), new.as_deref());
        for (id, before) in ids {
            if self.is_answered(&id) != before {
                self.reconsider_dependents(&id);
            }
        }
    }

    /// `None` if no task has this id, so that it may be a group's name.
    fn is_answered(&self, id: &str) -> Option<bool> {
        match self.named(id).as_slice() {
            [] => None,
            [task] => Some(task.is_done()),
            _ => Some(false),
        }
    }

    fn index(&mut self, file: &Name, old: Option<&Task>, new: Option<&Task>) {
        if old.map(|task| &task.id) != new.map(|task| &task.id) {
            for (task, present) in old.zip(Some(false)).into_iter().chain(new.zip(Some(true))) {
                set(
                    &mut self.ids,
                    (task.id.as_str().into(), file.clone()),
                    present,
                );
            }
        }
        let update = |files: &mut OrdSet<Name>, belongs: fn(&Task) -> bool| {
            if old.is_some_and(belongs) != new.is_some_and(belongs) {
                set(files, file.clone(), new.is_some_and(belongs));
            }
        };
        update(&mut self.assigned, |task| task.state == State::Assigned);
        update(&mut self.suspended, |task| task.state == State::Suspended);
        update(&mut self.unfinished, |task| !task.state.is_finished());
        update(&mut self.handlers, |task| {
            task.state == State::Completed && !task.after_failure.is_empty()
        });
        update(&mut self.changed_by_hand, Task::is_changed_by_hand);
        update(&mut self.summaries, Task::is_summary);
        update(&mut self.of_version_2, Task::needs_version_2);
        update(&mut self.finished, |task| {
            task.state.is_finished() && !task.is_archived() && !task.is_stale()
        });
        self.groups.index(file, old, new);
        for (task, present) in old.zip(Some(false)).into_iter().chain(new.zip(Some(true))) {
            self.flows.index(file, task, present);
            if let (State::Assigned, Some(kind)) = (task.state, &task.kind) {
                let count = self.assigned_by_type.entry(kind.clone()).or_default();
                *count = if present { *count + 1 } else { *count - 1 };
            }
            if task.is_restorable() {
                for id in &task.depends_on {
                    let key = (id.as_str().into(), file.clone());
                    set(&mut self.restorable, key, present);
                }
            }
            if task.state != State::Pending {
                continue;
            }
            for id in &task.depends_on {
                set(
                    &mut self.dependents,
                    (id.as_str().into(), file.clone()),
                    present,
                );
            }
            for id in &task.after_failure {
                set(
                    &mut self.watchers,
                    (id.as_str().into(), file.clone()),
                    present,
                );
            }
            if present {
                self.reconsider(task);
            } else {
                self.place(task, Arc::default(), false);
            }
        }
    }

    fn reconsider_dependents(&mut self, id: &str) {
        for task in self.dependents(id).cloned().collect::<Vec<_>>() {
            self.reconsider(&task);
        }
    }

    pub(super) fn reconsider(&mut self, task: &Task) {
        if task.state != State::Pending {
            return;
        }
        let (mut groups, mut is_unblocked) = (Vec::new(), task.hold().is_none());
        // Dependencies tend to finish in order, so the last is the likeliest to be unsatisfied.
        for name in task.depends_on.iter().rev() {
            match self.is_answered(name) {
                Some(is_answered) => is_unblocked &= is_answered,
                None => groups.push(Name::from(name.as_str())),
            }
            // A long list isn't read to its end each time that one of its tasks changes. Groups that
            // are missed here still hold the task, in `readiness::obstacle`.
            if groups.len() > FEW || (!is_unblocked && task.depends_on.len() > FEW) {
                break;
            }
        }
        self.place(task, groups.into(), is_unblocked);
    }

    /// Whether the `groups` have their answers is looked up later, since that may read the archive.
    fn place(&mut self, task: &Task, groups: Arc<[Name]>, is_unblocked: bool) {
        let before = self.groups.set_awaited(&task.file, &groups);
        if before != groups {
            self.set_unblocked(task, before, false);
        }
        self.set_unblocked(task, groups, is_unblocked);
    }

    fn set_unblocked(&mut self, task: &Task, groups: Arc<[Name]>, unblocked: bool) {
        let key = (Lane::of(task), groups);
        let ranks = self.unblocked.entry(key.clone()).or_default();
        set(ranks, Rank::of(task), unblocked);
        if ranks.is_empty() {
            self.unblocked.remove(&key);
        }
    }
}
