//! A cached index of every task with its phase, computed once per commit and shared by all viewers. An archived
//! task's text is read only when it is shown or searched.

mod card;
mod column;
mod entry;
mod search;
mod words;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::Mutex;

use crate::format::record::State;
use crate::format::task::Task;
use crate::format::{archive, registry};
use crate::queue::{Error, Queue};
use crate::rules::report::explain::{Explainer, Phase};
use crate::rules::snapshot::Snapshot;
pub(crate) use card::Card;
pub(crate) use column::Column;
pub(crate) use entry::Entry;
use entry::{Archive, Commit};
pub(crate) use search::Searcher;

/// How long the cache lasts without a commit. It must expire, since time alone can make a blocked task ready.
const FRESH: Duration = Duration::from_secs(2);
/// Up to this many tasks are read through the catalogue's own snapshot, which keeps them.
const FEW: usize = 200;

#[derive(Default)]
pub(crate) struct Cache(Mutex<(Archive, Option<Arc<Catalogue>>)>);

pub(crate) struct Catalogue {
    pub(crate) snapshot: Snapshot,
    /// In [order](Entry::order).
    pub(crate) entries: Vec<Arc<Entry>>,
    /// The files of the tasks whose commits nobody has merged, or is about to.
    unmerged: HashSet<String>,
    made: Instant,
    now: Timestamp,
}

/// Selects tasks. The default filter selects every task.
#[derive(Default)]
pub(crate) struct Filter<'a> {
    pub(crate) states: &'a [Phase],
    pub(crate) group: Option<&'a str>,
    pub(crate) agent: Option<&'a str>,
    pub(crate) column: Option<Column>,
}

impl Cache {
    pub(crate) async fn get(&self, queue: &Queue) -> Result<Arc<Catalogue>, Error> {
        let (archive, cached) = &mut *self.0.lock().await;
        let (snapshot, now) = (queue.snapshot(), queue.clock().calendar());
        if let Some(catalogue) = cached
            && catalogue.snapshot.revision == snapshot.revision
            && catalogue.made.elapsed() < FRESH
        {
            return Ok(catalogue.clone());
        }
        let catalogue =
            tokio::task::block_in_place(|| Catalogue::of(snapshot.afresh(), archive, now));
        queue
            .check_archive()
            .inspect_err(|_| *archive = Archive::default())?;
        Ok(cached.insert(Arc::new(catalogue)).clone())
    }
}

impl Catalogue {
    fn of(snapshot: Snapshot, archive: &mut Archive, now: Timestamp) -> Self {
        archive.follow(&snapshot);
        let (explainer, covered) = (Explainer::new(&snapshot, now), snapshot.covered());
        let loaded = snapshot
            .loaded()
            .map(|task| Entry::of(task, explainer.task(task).0, explainer.is_paused(task)));
        let mut entries = Vec::from_iter(loaded);
        entries.sort_by(|a, b| a.order(b));
        let is_shown = |entry: &&Arc<Entry>| covered.is_empty() || !covered.contains(entry.file());
        entries.extend(archive.entries.iter().filter(is_shown).cloned());
        // This only merges the two sorted runs.
        entries.sort_by(|a, b| a.order(b));
        drop(explainer);
        Self {
            snapshot,
            unmerged: unmerged(&entries),
            entries,
            made: Instant::now(),
            now,
        }
    }

    /// The entries for which `is_wanted` holds, in order.
    pub(crate) fn those(&self, is_wanted: impl Fn(&Entry) -> bool) -> Vec<&Entry> {
        let entries = self.entries.iter().map(Arc::as_ref);
        entries.filter(|entry| is_wanted(entry)).collect()
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.now
    }

    pub(crate) fn explainer(&self) -> Explainer<'_> {
        Explainer::new(&self.snapshot, self.now)
    }

    pub(crate) fn column(&self, entry: &Entry) -> Column {
        let awaits_merge = entry.commit.is_some() && self.unmerged.contains(entry.file());
        Column::of(entry.standing, entry.is_paused, awaits_merge)
    }

    /// Whether the task has completed with a commit that a person has yet to merge, send back or drop.
    pub(crate) fn awaits_merge(&self, task: &Task) -> bool {
        self.unmerged.contains(&task.file)
    }

    pub(crate) fn card(&self, task: &Task, explainer: &Explainer<'_>) -> Card {
        Card::of(task, explainer, self.awaits_merge(task))
    }

    /// The tasks of the first `most` entries.
    pub(crate) fn tasks<'a>(
        &'a self,
        entries: &'a [&Entry],
        most: usize,
    ) -> impl Iterator<Item = &'a Arc<Task>> {
        (entries.iter().take(most)).filter_map(|entry| self.snapshot.task(entry.file()))
    }

    /// The cards of the first `most` entries.
    pub(crate) fn cards(&self, entries: &[&Entry], most: usize) -> Vec<Card> {
        let entries = &entries[..entries.len().min(most)];
        self.read(entries, |_, task, explainer| {
            Some(self.card(task, explainer))
        })
    }

    /// What `make` gives for the entries' tasks, in order. Many are read a shard at a time, and not kept.
    fn read<'a, T>(
        &self,
        entries: &[&'a Entry],
        make: impl Fn(&'a Entry, &Task, &Explainer<'_>) -> Option<T>,
    ) -> Vec<T> {
        let mut by_shard = BTreeMap::<_, Vec<_>>::new();
        for (at, entry) in entries.iter().enumerate() {
            let folder = archive::shard_of(entry.file()).filter(|_| entries.len() > FEW);
            by_shard.entry(folder).or_default().push((at, *entry));
        }
        let mut made = Vec::new();
        tokio::task::block_in_place(|| {
            for (folder, entries) in by_shard {
                let copy = folder.map(|_| self.snapshot.afresh());
                let snapshot = copy.as_ref().unwrap_or(&self.snapshot);
                for (_, shard) in snapshot.shards().filter(|it| Some(it.0) == folder) {
                    shard.tasks_in(entries.iter().map(|(_, entry)| entry.file()));
                }
                let explainer = Explainer::new(snapshot, self.now);
                made.extend(entries.into_iter().filter_map(|(at, entry)| {
                    Some((at, make(entry, snapshot.task(entry.file())?, &explainer)?))
                }));
            }
        });
        made.sort_unstable_by_key(|(at, _)| *at);
        made.into_iter().map(|(_, it)| it).collect()
    }

    pub(crate) fn select(&self, filter: &Filter<'_>) -> Vec<&Entry> {
        self.those(|entry| {
            let is_in =
                |state: &Phase| [entry.standing, Phase::Stored(entry.state)].contains(state);
            let is_by =
                |wanted| (entry.agent.iter()).any(|agent| registry::same_agent(agent, wanted));
            (filter.states.is_empty() || filter.states.iter().any(is_in))
                && (filter.group.is_none() || entry.group.as_deref() == filter.group)
                && filter.agent.is_none_or(is_by)
                && filter
                    .column
                    .is_none_or(|column| self.column(entry) == column)
        })
    }
}

/// Goes by the entries, since work that waits for a person may have been archived.
fn unmerged(entries: &[Arc<Entry>]) -> HashSet<String> {
    let coded = || entries.iter().filter(|entry| entry.commit.is_some());
    let standing = coded().filter(|entry| !matches!(entry.state, State::Failed | State::Cancelled));
    let merges = HashSet::<_>::from_iter(standing.filter_map(|entry| entry.merges()));
    let is_unmerged = |entry: &&Arc<Entry>| matches!(&entry.commit, Some(Commit::Made(commit)) if !merges.contains(&(&*entry.id, &**commit)));
    coded()
        .filter(is_unmerged)
        .map(|entry| entry.file().to_owned())
        .collect()
}
