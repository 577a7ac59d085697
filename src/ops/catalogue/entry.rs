//! What the catalogue remembers of each task: enough to sort, filter and link it, and none of its text.

use std::cmp::{Ordering, Reverse};
use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

use crate::format::builtin::Builtin;
use crate::format::record::State;
use crate::format::shard::Shard;
use crate::format::task::Task;
use crate::rules::report::explain::Phase;
use crate::rules::snapshot::{Rank, Snapshot};

type Ended = Reverse<(Option<Timestamp>, Option<Timestamp>)>;

pub(crate) struct Entry {
    pub(crate) id: Box<str>,
    pub(crate) state: State,
    pub(crate) standing: Phase,
    pub(crate) group: Option<Box<str>>,
    pub(super) agent: Option<Box<str>>,
    pub(crate) parent: Option<Box<str>>,
    pub(crate) depends_on: Box<[String]>,
    pub(crate) after_failure: Box<[String]>,
    /// Whether a task that depends on the group depends on this one.
    pub(crate) is_member: bool,
    pub(crate) is_review: bool,
    /// Whether it is a person's request to the team.
    pub(crate) is_request: bool,
    /// Its place in its table, if it is a row.
    pub(crate) position: Option<f64>,
    pub(super) is_paused: bool,
    pub(super) commit: Option<Commit>,
    ended: Option<Ended>,
    rank: Rank,
}

/// A commit in a code repository, and what a task has to do with it.
pub(super) enum Commit {
    /// The task completed with it.
    Made(Box<str>),
    /// The task is its merge.
    Merging(Box<str>),
}

impl Commit {
    fn of(task: &Task) -> Option<Self> {
        task.code.as_ref()?;
        if task.is(Builtin::Merge) {
            return Some(Self::Merging(task.step_commit()?.into()));
        }
        let work = task.completed_work().filter(|work| !work.is_empty());
        let work = work.filter(|_| !task.is_merge_or_hook() && !task.is_review())?;
        Some(Self::Made(work.commit.as_str().into()))
    }
}

/// The entries of the sealed files, kept from one commit to the next.
#[derive(Default)]
pub(super) struct Archive {
    /// By folder.
    shards: HashMap<String, (Arc<Shard>, Vec<Arc<Entry>>)>,
    /// The entries of all shards, in [order](Entry::order).
    pub(super) entries: Vec<Arc<Entry>>,
}

impl Entry {
    pub(super) fn of(task: &Task, standing: Phase, is_paused: bool) -> Arc<Self> {
        let period = task.attempts.last().and_then(|last| last.period());
        let ended = (
            task.updated_at().or(task.created_at),
            period.map(|(_, end)| end),
        );
        Arc::new(Self {
            id: task.id.as_str().into(),
            state: task.state,
            standing,
            group: task.group.as_deref().map(Box::from),
            agent: (task.assigned_to.as_deref().or(task.agent.as_deref())).map(Box::from),
            parent: task.parent.as_deref().map(Box::from),
            depends_on: task.depends_on.as_slice().into(),
            after_failure: task.after_failure.as_slice().into(),
            is_member: task.member_of().is_some(),
            is_review: task.is_review(),
            is_request: task.is(Builtin::Ask) && task.parent.is_none(),
            position: task.row.map(|row| row.position),
            is_paused,
            commit: Commit::of(task),
            ended: task.state.is_finished().then_some(Reverse(ended)),
            rank: Rank::of(task),
        })
    }

    pub(crate) fn file(&self) -> &str {
        self.rank.file()
    }

    /// The id of the task and the commit that this is the merge of.
    pub(crate) fn merges(&self) -> Option<(&str, &str)> {
        match self.commit.as_ref()? {
            Commit::Merging(commit) => Some((self.parent.as_deref()?, commit)),
            Commit::Made(_) => None,
        }
    }

    pub(crate) fn created_at(&self) -> Option<Timestamp> {
        self.rank.created_at()
    }

    /// Unfinished tasks in the order in which they will be claimed, then finished tasks, latest first.
    pub(super) fn order(&self, other: &Self) -> Ordering {
        (&self.ended, &self.rank).cmp(&(&other.ended, &other.rank))
    }
}

impl Archive {
    /// Reads only the files that are new since the last call. A sealed file's name fixes its content.
    pub(super) fn follow(&mut self, snapshot: &Snapshot) {
        let mut old = std::mem::take(&mut self.shards);
        let mut has_changed = false;
        for (folder, shard) in snapshot.shards() {
            let entries = match old.remove(folder) {
                Some((known, entries)) if known.is(shard) => entries,
                known => {
                    has_changed = true;
                    entries_of(&shard.afresh(), &known.map(|it| it.1).unwrap_or_default())
                }
            };
            self.shards
                .insert(folder.to_owned(), (shard.afresh(), entries));
        }
        if has_changed || !old.is_empty() {
            self.entries = Vec::from_iter(self.shards.values().flat_map(|it| &it.1).cloned());
            self.entries.sort_by(|a, b| a.order(b));
        }
    }
}

fn entries_of(shard: &Shard, known: &[Arc<Entry>]) -> Vec<Arc<Entry>> {
    let known = HashMap::<_, _>::from_iter(known.iter().map(|entry| (entry.file(), entry)));
    let new = shard.tasks_in(shard.latest().filter(|file| !known.contains_key(file)));
    // A stale task is never archived, so a sealed task stands as its file says.
    let new = new
        .into_iter()
        .map(|task| Entry::of(task, Phase::Stored(task.state), false));
    let kept = shard.latest().filter_map(|file| known.get(file));
    kept.map(|entry| Arc::clone(entry)).chain(new).collect()
}
