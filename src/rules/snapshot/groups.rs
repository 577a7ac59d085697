//! Dependencies on a group: a name in `depends_on` that is no task's id stands for a group's tasks.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use imbl::{OrdMap, OrdSet};

use super::{Name, Snapshot, set};
use crate::format::record::State;
use crate::format::task::Task;
use crate::format::{path, sync};

/// A member's progress and its file.
type Member = (Progress, String);

#[derive(Clone, Debug, Default)]
pub(super) struct Groups {
    /// (group, progress, file) for each member that isn't in a sealed file.
    members: OrdSet<(Name, Progress, Name)>,
    /// For each pending task that has any, the names in its `depends_on` that are no task's id.
    awaited: OrdMap<Name, Arc<[Name]>>,
    /// The same as (name, file).
    waiters: OrdSet<(Name, Name)>,
    /// The members in sealed files, sorted, of each group that has been asked about.
    sealed: Arc<Mutex<HashMap<Name, Arc<[Member]>>>>,
}

/// A group's first member in this order speaks for the whole group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    EndedUnanswered,
    Unfinished,
    Answered,
    Skipped,
}

/// Whether the tasks that depend on a group may start.
#[derive(Clone, Copy, Debug)]
pub(crate) enum GroupState<'a> {
    /// No task is in it.
    Unknown,
    /// This member has no answer. If any member has ended without one, it is such a member.
    Lacks(&'a Arc<Task>),
    /// This file can't be read, and has the name of one of the group's rows.
    Unreadable(&'a str),
    /// Every member has its answer or was skipped, and not all were skipped.
    Answered,
    Skipped,
}

impl Progress {
    fn of(task: &Task) -> Self {
        match task.state.is_finished() {
            true if task.has_answer() => Self::Answered,
            true if task.state == State::Skipped => Self::Skipped,
            true => Self::EndedUnanswered,
            false => Self::Unfinished,
        }
    }
}

impl Groups {
    pub(super) fn index(&mut self, file: &Name, old: Option<&Task>, new: Option<&Task>) {
        fn place(task: &Task) -> Option<(&str, Progress)> {
            Some((task.member_of()?, Progress::of(task)))
        }
        let (old, new) = (old.and_then(place), new.and_then(place));
        if old == new {
            return;
        }
        if let Some((group, progress)) = old {
            self.members.remove(&(group.into(), progress, file.clone()));
        }
        if let Some((group, progress)) = new {
            self.members.insert((group.into(), progress, file.clone()));
        }
    }

    /// Records the names that the task in `file` awaits, and returns those that it awaited before.
    pub(super) fn set_awaited(&mut self, file: &str, names: &Arc<[Name]>) -> Arc<[Name]> {
        let before = self.awaited.get(file).cloned().unwrap_or_default();
        if before != *names {
            for (names, present) in [(&before, false), (names, true)] {
                for name in names.iter() {
                    set(&mut self.waiters, (name.clone(), file.into()), present);
                }
            }
            match names.is_empty() {
                true => self.awaited.remove(file),
                false => self.awaited.insert(file.into(), names.clone()),
            };
        }
        before
    }

    pub(super) fn forget_sealed(&mut self) {
        self.sealed = Arc::default();
    }
}

impl Snapshot {
    /// Whether a task that has `name` in its `depends_on` may start.
    pub(crate) fn is_met(&self, name: &str) -> bool {
        match self.named(name).as_slice() {
            [] => matches!(
                self.group_state(name),
                GroupState::Answered | GroupState::Skipped
            ),
            [task] => task.is_done(),
            _ => false,
        }
    }

    /// Whether `name` stands for a task that was skipped, or for a group of which all tasks were.
    pub(crate) fn is_skipped(&self, name: &str) -> bool {
        match self.named(name).as_slice() {
            [] => matches!(self.group_state(name), GroupState::Skipped),
            [task] => task.state == State::Skipped,
            _ => false,
        }
    }

    /// Whether `name`, in a `depends_on`, stands for a group. A task's id wins over a group's name.
    pub(crate) fn means_group(&self, name: &str) -> bool {
        self.named(name).is_empty() && !matches!(self.group_state(name), GroupState::Unknown)
    }

    /// The tasks that `name` in a `depends_on` stands for. A group's are in the order of its rows.
    pub(crate) fn prerequisites(&self, name: &str) -> Vec<&Arc<Task>> {
        match self.named(name).as_slice() {
            [] => {
                let loaded = self.loaded_members(name);
                let mut members = Vec::from_iter(loaded.chain(self.sealed_members(name)));
                members.sort_by(|a, b| a.cmp_in_group(b));
                members
            }
            [task] => vec![task],
            _ => Vec::new(),
        }
    }

    /// The archive is read only once no live member is left without an answer.
    pub(crate) fn group_state(&self, group: &str) -> GroupState<'_> {
        if self.unreadable_as(group).is_some() {
            return GroupState::Unknown;
        }
        let loaded = self.loaded_members(group).next();
        if let Some(task) = loaded.filter(|task| !task.is_done()) {
            return GroupState::Lacks(task);
        }
        let sealed = self.sealed_members(group).next();
        let is_row = |file: &&str| {
            let rest = path::stem(file).strip_prefix(&path::file_stem_for(group));
            rest.is_some_and(|rest| rest.starts_with('-'))
        };
        let done = match sealed.into_iter().chain(loaded).any(|it| it.has_answer()) {
            true => GroupState::Answered,
            false => GroupState::Skipped,
        };
        match sealed.or(loaded) {
            None => GroupState::Unknown,
            Some(task) if !task.is_done() => GroupState::Lacks(task),
            Some(_) => (self.unreadable().map(|(file, _)| file).find(is_row))
                .map_or(done, GroupState::Unreadable),
        }
    }

    pub(crate) fn group_size(&self, group: &str) -> usize {
        self.loaded_members(group).count() + self.sealed_members(group).count()
    }

    /// Whether [`Self::group_size`] is `size`. That rarely needs a file of the archive read.
    pub(crate) fn has_size(&self, group: &str, size: usize) -> bool {
        let files = self.loaded_members(group).count() + self.sealed_files(group).len();
        files == size || self.group_size(group) == size
    }

    /// The members of `group` that have yet to end.
    pub(crate) fn unfinished_members(
        &self,
        group: &str,
    ) -> impl Iterator<Item = &Arc<Task>> + use<'_> {
        let unanswered = self.loaded_members(group);
        let unanswered = unanswered.take_while(|task| !task.is_done());
        unanswered.filter(|task| !task.state.is_finished())
    }

    /// The group of which `task` is a member, if a pending task depends on that group.
    pub(crate) fn awaited_group<'a>(&self, task: &'a Task) -> Option<&'a str> {
        let is_awaited =
            |group: &&str| self.dependents(group).next().is_some() && self.named(group).is_empty();
        task.member_of().filter(is_awaited)
    }

    /// The file of a pending task that depends on a group.
    pub(crate) fn group_dependent(&self) -> Option<&str> {
        let mut next = self.groups.waiters.get_min();
        while let Some((name, file)) = next {
            if self.means_group(name) {
                return Some(file);
            }
            // The smallest text that is greater than the name.
            next = (self.groups.waiters).get_next(&(format!("{name}\0").into(), "".into()));
        }
        None
    }

    fn loaded_members(&self, group: &str) -> impl Iterator<Item = &Arc<Task>> + use<'_> {
        let group = Name::from(group);
        let first = (group.clone(), Progress::EndedUnanswered, Name::from(""));
        (self.groups.members.range(first..))
            .take_while(move |member| member.0 == group)
            .map(|member| &self.tasks[&member.2])
            .filter(|task| !self.is_shadowed(task))
    }

    /// The members that the shards list, even those that are shadowed or have just been moved.
    fn sealed_files(&self, group: &str) -> Arc<[Member]> {
        let find = || {
            let member = |(file, state): (&str, State)| match state {
                State::Completed => (Progress::Answered, file.to_owned()),
                State::Skipped => (Progress::Skipped, file.to_owned()),
                _ => (Progress::EndedUnanswered, file.to_owned()),
            };
            let mut members = Vec::from_iter(
                self.shards
                    .values()
                    .flat_map(|shard| shard.members(group))
                    .map(member),
            );
            members.sort();
            members.into()
        };
        sync::lock(&self.groups.sealed)
            .entry(group.into())
            .or_insert_with(find)
            .clone()
    }

    fn sealed_members(&self, group: &str) -> impl Iterator<Item = &Arc<Task>> + use<'_> {
        let members = self.sealed_files(group);
        (0..members.len())
            .filter_map(move |at| self.shard_holding(&members[at].1)?.task(&members[at].1))
            .filter(|task| !self.is_shadowed(task))
    }
}
