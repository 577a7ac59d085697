//! The part of a snapshot that lies in the archive's shards, which are read lazily.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::{Name, Snapshot, under};
use crate::format::each::Origin;
use crate::format::record::State;
use crate::format::shard::{Shard, ShardUpdate};
use crate::format::task::Task;
use crate::format::tree::Changed;
use crate::format::{archive, path};

/// An archive up to this size is as quick to read as to count.
const SMALL: usize = 200;

impl Snapshot {
    /// Every archived task with this id, shadowed or not.
    pub(crate) fn archived(&self, id: &str) -> Vec<&Arc<Task>> {
        let sealed = self.shard_for(id).map(|shard| shard.named(id));
        let loose = under(&self.ids, id).map(|file| &self.tasks[file]);
        (sealed.into_iter().flatten())
            .filter(|task| !self.unsealed.contains(task.file.as_str()))
            .chain(loose.filter(|task| task.is_archived()))
            .collect()
    }

    /// The tasks in sealed files that are in one of `states` and aren't shadowed.
    pub(crate) fn sealed<'a>(
        &'a self,
        states: &[State],
    ) -> impl Iterator<Item = &'a Arc<Task>> + use<'a> {
        let states = states.to_vec();
        (self.shards.values())
            .flat_map(move |shard| shard.tasks(&states))
            .filter(|task| !self.unsealed.contains(task.file.as_str()) && !self.is_shadowed(task))
    }

    /// The same queue with none of its sealed tasks in memory. What is read through the copy goes with it.
    pub(crate) fn afresh(&self) -> Self {
        let afresh = |(folder, shard): (&Name, &Arc<Shard>)| (folder.clone(), shard.afresh());
        Self {
            shards: self.shards.iter().map(afresh).collect(),
            ..self.clone()
        }
    }

    /// The archive's shards, by their folders.
    pub(crate) fn shards(&self) -> impl Iterator<Item = (&str, &Arc<Shard>)> {
        self.shards.iter().map(|(folder, shard)| (&**folder, shard))
    }

    /// Those of [`Self::sealed`] that are in the shard `folder`.
    pub(crate) fn sealed_at(&self, folder: &str, states: &[State]) -> Vec<Arc<Task>> {
        let shard = self.shards.get(folder).into_iter();
        shard
            .flat_map(|shard| shard.tasks(states))
            .filter(|task| !self.unsealed.contains(task.file.as_str()) && !self.is_shadowed(task))
            .cloned()
            .collect()
    }

    /// The sealed files that their shards still list, but that are gone or shadowed by a task outside them.
    pub(crate) fn covered(&self) -> HashSet<&str> {
        let loaded = self.ids.iter().filter(|_| !self.shards.is_empty());
        let namesakes = loaded.flat_map(|(id, _)| self.archived(id));
        let shadowed = namesakes.filter(|task| self.is_shadowed(task));
        let files = shadowed.map(|task| task.file.as_str());
        files.chain(self.unsealed.iter().map(|it| &**it)).collect()
    }

    /// Those of [`Self::sealed`] that are in `group`. Only they are read.
    pub(crate) fn sealed_in<'a>(
        &'a self,
        group: &'a str,
        states: &'a [State],
    ) -> impl Iterator<Item = &'a Arc<Task>> {
        let shards = self.shards.values().filter(|_| !states.is_empty());
        shards
            .flat_map(move |shard| shard.tasks_of(group, states))
            .filter(|task| !self.unsealed.contains(task.file.as_str()) && !self.is_shadowed(task))
    }

    /// The tasks of a group.
    pub(crate) fn members<'a>(&'a self, group: &'a str) -> impl Iterator<Item = Arc<Task>> {
        self.scan_in(Some(group), |_| true)
    }

    /// The rows that were dropped from a group. This reads the whole archive.
    pub(crate) fn dropped_from<'a>(&'a self, group: &'a str) -> impl Iterator<Item = Arc<Task>> {
        let group_of = |task: &Task| Origin::of(task)?.dropped_from;
        self.scan(move |task| task.is_dropped() && group_of(task).as_deref() == Some(group))
    }

    /// The wanted tasks, with no more than one shard of the archive in memory at a time.
    pub(crate) fn scan<'a>(
        &'a self,
        is_wanted: impl Fn(&Task) -> bool + Copy + 'a,
    ) -> impl Iterator<Item = Arc<Task>> {
        self.scan_in(None, is_wanted)
    }

    /// [`Self::scan`], within `group` if there is one. The rest of the archive isn't read.
    pub(crate) fn scan_in<'a>(
        &'a self,
        group: Option<&'a str>,
        is_wanted: impl Fn(&Task) -> bool + Copy + 'a,
    ) -> impl Iterator<Item = Arc<Task>> {
        let is_wanted = move |task: &Task| {
            (group.is_none() || task.group.as_deref() == group) && is_wanted(task)
        };
        let sealed = self
            .shards
            .values()
            .flat_map(move |shard| shard.scan(group));
        let shown = sealed.filter(move |(task, has_others)| {
            let has_rival = || *has_others || under(&self.ids, &task.id).next().is_some();
            is_wanted(task)
                && !self.unsealed.contains(task.file.as_str())
                && !(has_rival() && self.is_shadowed(task))
        });
        let loaded = self.loaded().filter(move |task| is_wanted(task));
        loaded.cloned().chain(shown.map(|(task, _)| Arc::new(task)))
    }

    /// The tasks that are cheap to read: all tasks, or only the loaded tasks if the archive is large.
    pub(crate) fn at_hand(&self) -> impl Iterator<Item = &Arc<Task>> {
        let states = if self.has_large_archive() {
            &[][..]
        } else {
            &State::FINISHED
        };
        self.loaded().chain(self.sealed(states))
    }

    /// How many [`Self::tasks`] there are.
    pub(crate) fn count(&self) -> usize {
        self.at_hand().count() + self.out_of_reach().values().sum::<usize>()
    }

    /// How many tasks [`Self::at_hand`] leaves out, by state.
    pub(crate) fn out_of_reach(&self) -> BTreeMap<State, usize> {
        if !self.has_large_archive() {
            return BTreeMap::new();
        }
        let mut counts = BTreeMap::new();
        for end in State::FINISHED {
            let states = self.shards.values().flat_map(|shard| shard.census.states());
            counts.insert(end, states.filter(|state| *state == end).count());
        }
        let ids: HashSet<_> = self.loaded().map(|task| &task.id).collect();
        for (id, shard) in ids
            .into_iter()
            .filter_map(|id| Some((id, self.shard_for(id)?)))
        {
            for shadowed in shard.census.states_of(&path::file_stem_for(id)) {
                counts
                    .entry(shadowed)
                    .and_modify(|count| *count = count.saturating_sub(1));
            }
        }
        counts.retain(|_, count| *count > 0);
        counts
    }

    /// Replaces whole shards.
    pub(crate) fn apply_shard(&mut self, changes: &[ShardUpdate]) {
        if changes.is_empty() {
            return;
        }
        self.groups.forget_sealed();
        for ShardUpdate {
            folder,
            shard,
            loose,
        } in changes
        {
            let prefix = format!("{folder}/");
            let held = self
                .paths_from(&prefix)
                .filter(|file| file.starts_with(&prefix));
            for path in held.map(str::to_owned).collect::<Vec<_>>() {
                self.apply(&Changed {
                    path,
                    entry: None,
                    content: None,
                });
            }
            match shard {
                Some(shard) => self.shards.insert(folder.as_str().into(), shard.clone()),
                None => self.shards.remove(folder.as_str()),
            };
            loose.iter().for_each(|changed| self.apply(changed));
        }
        let folders: HashSet<_> = changes
            .iter()
            .map(|change| change.folder.as_str())
            .collect();
        let is_replaced =
            |file: &str| archive::shard_of(file).is_some_and(|shard| folders.contains(shard));
        self.unsealed = self
            .unsealed
            .iter()
            .filter(|file| !is_replaced(file))
            .cloned()
            .collect();
        // A set, so that each task is reconsidered once, however many of its dependencies have moved.
        let affected: HashSet<_> = (self.dependents.iter())
            .filter(|(id, _)| under(&self.ids, id).all(|file| self.tasks[file].is_archived()))
            .filter(|(id, _)| folders.contains(archive::shard_for(id).as_str()))
            .map(|(_, file)| file.clone())
            .collect();
        for file in affected {
            self.reconsider(&self.tasks[&file].clone());
        }
    }

    pub(super) fn is_shadowed(&self, task: &Task) -> bool {
        task.is_archived()
            && task.state.is_finished()
            && self
                .named(&task.id)
                .iter()
                .all(|shown| shown.file != task.file)
    }

    pub(super) fn shard_holding(&self, file: &str) -> Option<&Arc<Shard>> {
        let shard = self.shards.get(archive::shard_of(file)?);
        shard.filter(|_| !self.unsealed.contains(file))
    }

    fn shard_for(&self, id: &str) -> Option<&Arc<Shard>> {
        if self.shards.is_empty() {
            return None;
        }
        self.shards.get(archive::shard_for(id).as_str())
    }

    fn has_large_archive(&self) -> bool {
        self.shards
            .values()
            .map(|shard| shard.census.len())
            .sum::<usize>()
            > SMALL
    }
}
