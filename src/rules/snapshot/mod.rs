//! The queue at one commit, and what can be asked of it.

mod agenda;
mod apply;
mod archived;
mod flows;
mod groups;
mod ledgers;
mod lookup;
pub(crate) mod memory;
mod reviews;
mod team;

use std::cmp::Reverse;
use std::ops::Bound;
use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use jiff::Timestamp;
use jiff::civil::Date;

use crate::format::builtin::Builtin;
use crate::format::code::Code;
use crate::format::document::ParseError;
use crate::format::ids::Revision;
use crate::format::ledger::Ledger;
use crate::format::record::State;
use crate::format::registry::Registry;
use crate::format::settings::Settings;
use crate::format::shard::Shard;
use crate::format::task::Task;
use crate::format::tree::Entry;
use crate::format::{archive, path};

pub(crate) use groups::GroupState;

type Name = Arc<str>;

/// Cheap to clone: copies share whatever they don't change.
#[derive(Clone, Debug, Default)]
pub(crate) struct Snapshot {
    pub(crate) revision: Option<Revision>,
    /// Every path in the tree except the sealed files (see [`archive`]) and the folders of closed runs, as (lower case, as spelled).
    files: OrdMap<(Name, Name), Entry>,
    /// How many of `files` are directly in each folder.
    folders: OrdMap<Name, usize>,
    shards: OrdMap<Name, Arc<Shard>>,
    /// Sealed files that were rewritten or removed after the store supplied their shard.
    unsealed: OrdSet<Name>,
    /// Every task that isn't in a sealed file.
    tasks: OrdMap<Name, Arc<Task>>,
    unreadable: OrdMap<Name, ParseError>,
    /// (id, file)
    ids: OrdSet<(Name, Name)>,
    /// (the id depended on, the pending file that depends on it)
    dependents: OrdSet<(Name, Name)>,
    /// (the id in `after_failure`, the pending file that names it)
    watchers: OrdSet<(Name, Name)>,
    /// As `dependents`, for the stale tasks that [may stand again](Task::is_restorable).
    restorable: OrdSet<(Name, Name)>,
    /// The completed tasks that have an `after_failure`, other than those in sealed files.
    handlers: OrdSet<Name>,
    /// The tasks that were [changed by hand](Task::is_changed_by_hand). A sealed file never is.
    changed_by_hand: OrdSet<Name>,
    /// The [summaries](Task::is_summary), other than those in sealed files.
    summaries: OrdSet<Name>,
    /// The files of tasks whose review may need a step, and of reviews that may be needless.
    astray_reviews: OrdSet<Name>,
    /// Pending tasks that neither their own file nor another task holds back, by their lane and by
    /// the groups that they depend on.
    unblocked: OrdMap<(Lane, Arc<[Name]>), OrdSet<Rank>>,
    groups: groups::Groups,
    /// The tasks that [need format version 2](Task::needs_version_2).
    of_version_2: OrdSet<Name>,
    assigned: OrdSet<Name>,
    /// How many tasks of each type are assigned.
    assigned_by_type: OrdMap<String, usize>,
    suspended: OrdSet<Name>,
    unfinished: OrdSet<Name>,
    /// Finished tasks under `tasks/`, other than stale ones.
    finished: OrdSet<Name>,
    ledgers: OrdMap<Date, Result<Arc<Ledger>, ParseError>>,
    /// The days that have open charges.
    unsettled: OrdSet<Date>,
    /// The days whose ledgers were changed by the commit being decided.
    unwritten: OrdSet<Date>,
    registry: Arc<Registry>,
    registry_flaw: Option<ParseError>,
    settings: Arc<Settings>,
    pub(crate) team: team::Team,
    pub(crate) flows: flows::Flows,
    pub(crate) memory: memory::Memory,
    pub(crate) agenda: agenda::Agenda,
}

/// The fields that decide who may take a task. Tasks with the same values share a lane.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lane {
    pub(crate) kind: Option<String>,
    pub(crate) agent: Option<String>,
    pub(crate) group: Option<String>,
    pub(crate) check: Option<String>,
    /// The task's `code` without its `base`, which needs no grant.
    pub(crate) code: Option<Code>,
    /// Whether its tasks are reviews, which change no code.
    pub(crate) is_review: bool,
}

impl Lane {
    pub(crate) fn builtin(&self) -> Option<Builtin> {
        Builtin::of(self.kind.as_deref()?)
    }
}

/// The order in which tasks are taken: highest priority, then oldest, then by path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank(Reverse<i64>, Option<Timestamp>, Name);

impl Lane {
    pub(crate) fn of(task: &Task) -> Self {
        Self {
            kind: task.kind.clone(),
            agent: task.agent.clone(),
            group: task.group.clone(),
            check: task.check.clone(),
            code: task.code.clone().map(|code| Code { base: None, ..code }),
            is_review: task.is_review(),
        }
    }

    /// The lane that the reviews of `task` will be in, if it has a `review`.
    pub(crate) fn of_review(task: &Task) -> Option<Self> {
        let review = task.review.as_ref()?;
        Some(Self {
            kind: review.kind.clone(),
            agent: review.agent.clone(),
            group: task.group.clone(),
            check: None,
            code: task.code.clone().map(|code| Code {
                base: None,
                merge: None,
                ..code
            }),
            is_review: true,
        })
    }
}

impl Rank {
    pub(crate) fn file(&self) -> &str {
        &self.2
    }

    pub(crate) fn created_at(&self) -> Option<Timestamp> {
        self.1
    }
    pub(crate) fn of(task: &Task) -> Self {
        Self(
            Reverse((task.priority * 1000.0).round() as i64),
            task.created_at,
            task.file.as_str().into(),
        )
    }
}

impl Snapshot {
    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Empty if `agents.json` is missing or unreadable.
    pub(crate) fn registry(&self) -> &Registry {
        &self.registry
    }

    pub(crate) fn registry_flaw(&self) -> Option<&ParseError> {
        self.registry_flaw.as_ref()
    }

    pub(crate) fn task(&self, file: &str) -> Option<&Arc<Task>> {
        self.tasks
            .get(file)
            .or_else(|| self.shard_holding(file)?.task(file))
    }

    /// Why a task file can't be read.
    pub(crate) fn flaw(&self, file: &str) -> Option<&ParseError> {
        self.unreadable.get(file)
    }

    pub(crate) fn unreadable(&self) -> impl Iterator<Item = (&str, &ParseError)> {
        self.unreadable.iter().map(|(file, flaw)| (&**file, flaw))
    }

    /// A file that can't be read and whose name suggests the task `id`.
    pub(crate) fn unreadable_as(&self, id: &str) -> Option<(&str, &ParseError)> {
        let stem = path::file_stem_for(id);
        self.unreadable().find(|(file, _)| {
            path::stem(file) == id
                || archive::Label::of(file).is_some_and(|label| label.stem == stem)
        })
    }

    /// Every task that isn't shadowed. Iterating to the end reads the whole archive.
    pub(crate) fn tasks(&self) -> impl Iterator<Item = &Arc<Task>> {
        self.loaded().chain(self.sealed(&State::FINISHED))
    }

    /// Those of [`Self::tasks`] that aren't in a sealed file, by path.
    pub(crate) fn loaded(&self) -> impl Iterator<Item = &Arc<Task>> {
        self.tasks.values().filter(|task| !self.is_shadowed(task))
    }

    /// The tasks that could be archived.
    pub(crate) fn finished(&self) -> impl ExactSizeIterator<Item = &Arc<Task>> {
        self.finished.iter().map(|file| &self.tasks[file])
    }

    pub(crate) fn assigned(&self) -> impl Iterator<Item = &Arc<Task>> {
        self.assigned.iter().map(|file| &self.tasks[file])
    }

    pub(crate) fn count_assigned(&self, kind: &str) -> usize {
        self.assigned_by_type.get(kind).copied().unwrap_or(0)
    }

    pub(crate) fn suspended(&self) -> impl Iterator<Item = &Arc<Task>> {
        self.suspended.iter().map(|file| &self.tasks[file])
    }

    pub(crate) fn unfinished(&self) -> impl Iterator<Item = &Arc<Task>> {
        self.unfinished.iter().map(|file| &self.tasks[file])
    }

    /// The tasks with this id. A live task shadows all archived tasks, and a later archived
    /// generation shadows earlier ones.
    pub(crate) fn named(&self, id: &str) -> Vec<&Arc<Task>> {
        let mut tasks: Vec<_> = under(&self.ids, id).map(|file| &self.tasks[file]).collect();
        tasks.retain(|task| !task.is_archived());
        if tasks.is_empty() {
            tasks = self.archived(id);
            let latest = tasks
                .iter()
                .map(|task| archive::generation(&task.file))
                .max();
            tasks.retain(|task| Some(archive::generation(&task.file)) == latest);
        }
        tasks
    }

    /// A task under `tasks/` with this id.
    pub(crate) fn live(&self, id: &str) -> Option<&Arc<Task>> {
        under(&self.ids, id)
            .map(|file| &self.tasks[file])
            .find(|task| !task.is_archived())
    }

    /// The one task that a dependency on `id` means, if exactly one has that id.
    pub(crate) fn dependency(&self, id: &str) -> Option<&Arc<Task>> {
        match self.named(id).as_slice() {
            [task] => Some(task),
            _ => None,
        }
    }

    /// Whether the task `id` has its answer.
    pub(crate) fn is_satisfied(&self, id: &str) -> bool {
        self.dependency(id).is_some_and(|task| task.has_answer())
    }

    /// The pending tasks that depend on `id`.
    pub(crate) fn dependents(&self, id: &str) -> impl Iterator<Item = &Arc<Task>> {
        under(&self.dependents, id).map(|file| &self.tasks[file])
    }

    /// The pending tasks that have `id` in their `after_failure`.
    pub(crate) fn watchers(&self, id: &str) -> impl Iterator<Item = &Arc<Task>> {
        under(&self.watchers, id).map(|file| &self.tasks[file])
    }

    /// The stale tasks that depend on `name`, and [may stand again](Task::is_restorable).
    pub(crate) fn restorable(&self, name: &str) -> impl Iterator<Item = &Arc<Task>> {
        under(&self.restorable, name).map(|file| &self.tasks[file])
    }

    /// The tasks that have completed after a failure, other than those in sealed files.
    pub(crate) fn handlers(&self) -> impl Iterator<Item = &Arc<Task>> {
        self.handlers.iter().map(|file| &self.tasks[file])
    }

    pub(crate) fn changed_by_hand(&self) -> impl Iterator<Item = &Arc<Task>> {
        let tasks = self.changed_by_hand.iter().map(|file| &self.tasks[file]);
        tasks.filter(|task| !self.is_shadowed(task))
    }

    pub(crate) fn summaries(&self) -> impl Iterator<Item = &Arc<Task>> {
        let tasks = self.summaries.iter().map(|file| &self.tasks[file]);
        tasks.filter(|task| !self.is_shadowed(task))
    }

    /// Each lane's unblocked tasks, in the order in which they are taken. If only a person can free
    /// a place in a run or for a type, those lanes are left out, so that no worker waits for them.
    pub(crate) fn lanes(&self) -> impl Iterator<Item = (&Lane, impl Iterator<Item = &Arc<Task>>)> {
        self.unblocked
            .iter()
            .filter(|((lane, groups), _)| {
                !self.is_stalled(lane) && groups.iter().all(|group| self.is_met(group))
            })
            .map(|((lane, _), ranks)| (lane, ranks.iter().map(|rank| &self.tasks[&rank.2])))
    }

    /// The file of a task or a schedule that a worker of format version 1 would get wrong.
    pub(crate) fn needing_version_2(&self) -> Option<&str> {
        let own = self.of_version_2.get_min().map(|file| &**file);
        let mut schedules = self.agenda.schedules.each();
        let mut schedule = || schedules.find(|it| it.read.is_ok_and(|it| it.needs_version_2));
        own.or_else(|| self.group_dependent())
            .or_else(|| Some(schedule()?.path))
    }

    pub(crate) fn entry(&self, path: &str) -> Option<Entry> {
        let sealed = || self.shard_holding(path)?.blob(path).map(Entry::File);
        let closed = || self.flows.closed_folder(path)?.blob(path).map(Entry::File);
        self.files
            .get(&file_key(path))
            .copied()
            .or_else(sealed)
            .or_else(closed)
    }

    /// The paths that start with `prefix`, ignoring case. Sealed files are left out, and closed runs may be.
    pub(crate) fn paths_from(&self, prefix: &str) -> impl Iterator<Item = &str> + use<'_> {
        let prefix: Name = prefix.to_lowercase().into();
        let from = (
            Bound::Included((prefix.clone(), Name::from(""))),
            Bound::Unbounded,
        );
        self.files
            .range(from)
            .map(|(key, _)| key)
            .take_while(move |key| key.0.starts_with(&*prefix))
            .map(|key| &*key.1)
    }

    /// The file whose path equals `path`, ignoring case.
    pub(crate) fn namesake(&self, path: &str) -> Option<&str> {
        self.paths_from(path)
            .next()
            .filter(|found| found.to_lowercase() == path.to_lowercase())
    }

    /// Whether a file or a folder has this path, ignoring case.
    pub(crate) fn has_namesake(&self, path: &str) -> bool {
        self.namesake(path).is_some() || self.paths_from(&format!("{path}/")).next().is_some()
    }

    /// How many files are directly in `folder`. For a shard, the files in its subfolders count too.
    pub(crate) fn files_in(&self, folder: &str) -> usize {
        let closed = self
            .flows
            .closed_folder(folder)
            .filter(|it| it.folder == folder);
        self.folders.get(folder).copied().unwrap_or(0)
            + closed.map_or(0, |runs| runs.marks.len())
            + self
                .shards
                .get(folder)
                .map_or(0, |shard| shard.census.files)
    }
}

fn set<T: Ord + Clone>(set: &mut OrdSet<T>, item: T, present: bool) {
    if present {
        set.insert(item);
    } else {
        set.remove(&item);
    }
}

/// The second halves of the pairs whose first half is `key`.
fn under<'a>(
    pairs: &'a OrdSet<(Name, Name)>,
    key: &str,
) -> impl Iterator<Item = &'a Name> + use<'a> {
    let key = Name::from(key);
    let from = (
        Bound::Included((key.clone(), Name::from(""))),
        Bound::Unbounded,
    );
    pairs
        .range(from)
        .take_while(move |pair| pair.0 == key)
        .map(|pair| &pair.1)
}

fn file_key(path: &str) -> (Name, Name) {
    let spelled = Name::from(path);
    let is_lower = path
        .bytes()
        .all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
    let lower = if is_lower {
        spelled.clone()
    } else {
        path.to_lowercase().into()
    };
    (lower, spelled)
}
