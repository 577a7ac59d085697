//! The flows and their runs, as a snapshot holds them. The indexes spare a commit from looking at
//! closed runs.

use std::ops::Bound;
use std::sync::{Arc, OnceLock};

use imbl::{OrdMap, OrdSet};

use super::{Lane, Name, Snapshot, set, under};
use crate::format::document::ParseError;
use crate::format::flow::closed::{self, ClosedRuns};
use crate::format::flow::run::{self, RunFile, RunState};
use crate::format::flow::{self, Flow};
use crate::format::path;
use crate::format::record::State;
use crate::format::task::Task;

/// Cheap to clone.
#[derive(Clone, Debug, Default)]
pub(crate) struct Flows {
    flows: OrdMap<Name, Arc<FlowFile>>,
    /// By (id in lower case, file).
    runs: OrdMap<(Name, Name), Result<Arc<RunFile>, ParseError>>,
    /// The folders whose runs are in no other index, by their paths. One is opened for good when a file in it changes.
    closed: OrdMap<Name, Arc<ClosedRuns>>,
    /// The mark and the folder of each run that has been in `closed`, sorted.
    marks: Arc<[(u64, Name)]>,
    unreadable: OrdMap<Name, ParseError>,
    /// The ids of the runs that are neither drafts nor closed.
    open: OrdSet<Name>,
    /// (group, file) of every assigned task.
    assigned: OrdSet<(Name, Name)>,
    /// (run, file) of every unfinished task that is named like a step.
    unfinished: OrdSet<(Name, Name)>,
    /// (run, file) of every step whose state disagrees with its run's file.
    astray: OrdSet<(Name, Name)>,
}

/// Parsed on first use, which a worker seldom needs.
#[derive(Debug)]
struct FlowFile {
    bytes: Result<Vec<u8>, ParseError>,
    outline: OnceLock<Result<Flow, ParseError>>,
    read: OnceLock<Result<Arc<Flow>, ParseError>>,
}

impl Flows {
    /// The files under `flows/`.
    pub(crate) fn files(&self) -> impl Iterator<Item = &str> {
        self.flows.keys().map(|file| &**file)
    }

    /// The flow as far as it can be read without evaluating its templates.
    pub(crate) fn outline(&self, file: &str) -> Option<&Result<Flow, ParseError>> {
        let (held, name) = (self.flows.get(file)?, flow::name_of(file)?);
        let read = || Flow::outline(name, held.bytes.as_ref().map_err(ParseError::clone)?);
        Some(held.outline.get_or_init(read))
    }

    /// The flow with its templates tried out, for running or checking it.
    pub(crate) fn flow(&self, file: &str) -> Option<&Result<Arc<Flow>, ParseError>> {
        let (held, outline) = (self.flows.get(file)?, self.outline(file)?);
        Some(
            held.read
                .get_or_init(|| outline.clone()?.rehearsed().map(Arc::new)),
        )
    }

    /// The file of the run with this id in any letter case, and what it holds.
    pub(crate) fn named(&self, id: &str) -> Option<(&str, Result<&Arc<RunFile>, &ParseError>)> {
        if self.runs.is_empty() && self.closed.is_empty() {
            return None;
        }
        let id = Name::from(id.to_lowercase());
        let from = (
            Bound::Included((id.clone(), Name::from(""))),
            Bound::Unbounded,
        );
        let held = self.runs.range(from).next().filter(|(key, _)| key.0 == id);
        let held = held.map(|(key, read)| (&*key.1, read.as_ref()));
        let closed = self
            .closed_runs(&id)
            .map(|run| (run.file.as_str(), Ok(run)));
        held.into_iter().chain(closed).min_by_key(|(file, _)| *file)
    }

    /// `id` is in lower case.
    fn closed_runs<'a>(&'a self, id: &str) -> impl Iterator<Item = &'a Arc<RunFile>> {
        let mark = (!self.closed.is_empty()).then(|| closed::mark(id));
        let from = self.marks.partition_point(|it| Some(it.0) < mark);
        let marks = self.marks[from..]
            .iter()
            .take_while(move |it| Some(it.0) == mark);
        let folders = marks.filter_map(|(_, folder)| self.closed.get(folder));
        folders.flat_map(move |folder| folder.runs(|own| own.to_lowercase() == id))
    }

    pub(crate) fn run(&self, id: &str) -> Option<&Arc<RunFile>> {
        self.named(id)?.1.ok().filter(|run| run.id == id)
    }

    /// Iterating to the end reads every closed run.
    pub(crate) fn runs(&self) -> impl Iterator<Item = &Arc<RunFile>> {
        let closed = self
            .closed
            .values()
            .flat_map(|folder| folder.runs(|_| true));
        self.runs.values().flatten().chain(closed)
    }

    /// The folder of closed runs that is `path`, or that holds it at any depth.
    pub(super) fn closed_folder(&self, path: &str) -> Option<&Arc<ClosedRuns>> {
        let mut folders = path::folders(path).chain([path]);
        (folders.next()? == run::FOLDER).then(|| self.closed.get(folders.next()?))?
    }

    pub(crate) fn unreadable_runs(&self) -> impl Iterator<Item = (&str, &ParseError)> {
        self.unreadable.iter().map(|(file, flaw)| (&**file, flaw))
    }

    /// The ids of the only runs whose state may need to change. An id may appear more than once.
    pub(crate) fn unsettled(&self) -> impl Iterator<Item = &str> {
        let astray = self.astray.iter().map(|(run, _)| run);
        self.open.iter().chain(astray).map(|id| &**id)
    }

    pub(crate) fn has_astray(&self, run: &RunFile) -> bool {
        under(&self.astray, &run.id).next().is_some()
    }

    /// How many of the group's tasks may be assigned at once. An unreadable or hand-cancelled run
    /// allows none.
    pub(crate) fn places(&self, group: &str) -> Option<usize> {
        match self.named(group)? {
            (file, _) if path::stem(file) != group => None,
            (_, Ok(run)) if run.is_cancelled_by_hand() => Some(0),
            (_, Ok(run)) => run.max_parallelism,
            (_, Err(_)) => Some(0),
        }
    }

    /// Adds a task to the indexes or, if not `present`, removes it.
    pub(super) fn index(&mut self, file: &Name, task: &Task, present: bool) {
        let Some(group) = task.group.as_deref() else {
            return;
        };
        let key = || (Name::from(group), file.clone());
        if task.state == State::Assigned {
            set(&mut self.assigned, key(), present);
        }
        if task.id.split_once('.').is_some_and(|(run, _)| run == group) {
            if !task.state.is_finished() {
                set(&mut self.unfinished, key(), present);
            }
            if self.run(group).is_some_and(|run| is_astray(run, task)) {
                set(&mut self.astray, key(), present);
            }
        }
    }
}

impl Snapshot {
    /// An empty snapshot, but for these runs. They come first, since each step that is added is compared with its run.
    pub(crate) fn with_closed_runs(folders: &[Arc<ClosedRuns>]) -> Self {
        let (mut snapshot, mut marks) = (Self::default(), Vec::new());
        for runs in folders {
            let folder = Name::from(runs.folder.as_str());
            marks.extend(runs.marks.iter().map(|mark| (*mark, folder.clone())));
            snapshot.flows.closed.insert(folder, runs.clone());
        }
        marks.sort_unstable();
        snapshot.flows.marks = marks.into();
        snapshot
    }

    /// Holds the files of the folder of closed runs that `path` is in like any others, so that `path` can be changed.
    pub(super) fn open_closed_runs(&mut self, path: &str) {
        if let Some(runs) = self.flows.closed_folder(path).cloned() {
            self.flows.closed.remove(runs.folder.as_str());
            runs.files().iter().for_each(|file| self.apply(file));
        }
    }
    /// The tasks of this group that are assigned.
    pub(crate) fn assigned_in(&self, group: &str) -> impl Iterator<Item = &Arc<Task>> + use<'_> {
        under(&self.flows.assigned, group).map(|file| &self.tasks[file])
    }

    pub(crate) fn unfinished_steps<'a>(
        &'a self,
        run: &'a RunFile,
    ) -> impl Iterator<Item = &'a Arc<Task>> {
        let tasks = under(&self.flows.unfinished, &run.id).map(|file| &self.tasks[file]);
        tasks.filter(|task| run.step_of(&task.id).is_some())
    }

    /// Whether the lane's run or type has no free place until a person acts, as when claims with no lease
    /// hold them all.
    pub(super) fn is_stalled(&self, lane: &Lane) -> bool {
        let never_expires = |task: &&Arc<Task>| {
            let claim = task.claim.as_ref();
            claim.and_then(|claim| claim.lease()).is_none()
        };
        let is_type_full = |kind: &str| {
            let holders = self.assigned().filter(|task| task.kind == lane.kind);
            let most = self.settings().limits.running(kind);
            most.is_some_and(|most| {
                self.count_assigned(kind) >= most && holders.filter(never_expires).count() >= most
            })
        };
        lane.kind.as_deref().is_some_and(is_type_full)
            || lane.group.as_deref().is_some_and(|group| {
                let taken = || self.assigned_in(group).filter(never_expires).count();
                self.flows.places(group).is_some_and(|most| taken() >= most)
            })
    }

    /// `content` is `None` if the file is gone.
    pub(super) fn replace_flow(&mut self, file: &str, content: Option<Result<&[u8], ParseError>>) {
        match content {
            Some(content) => {
                let held = FlowFile {
                    bytes: content.map(<[u8]>::to_vec),
                    outline: OnceLock::new(),
                    read: OnceLock::new(),
                };
                self.flows.flows.insert(file.into(), Arc::new(held))
            }
            None => self.flows.flows.remove(file),
        };
    }

    pub(super) fn replace_run(
        &mut self,
        file: &str,
        read: Option<Result<Arc<RunFile>, ParseError>>,
    ) {
        let (flows, id) = (&mut self.flows, Name::from(path::stem(file)));
        let key = (Name::from(id.to_lowercase()), Name::from(file));
        match &read {
            Some(Err(flaw)) => flows.unreadable.insert(key.1.clone(), flaw.clone()),
            _ => flows.unreadable.remove(file),
        };
        match read {
            Some(read) => flows.runs.insert(key, read),
            None => flows.runs.remove(&key),
        };
        let run = flows.run(&id).cloned();
        let is_draft = |run: &RunFile| run.state == RunState::Draft && !run.is_started;
        let is_open = (run.as_ref()).is_some_and(|run| !run.is_closed && !is_draft(run));
        set(&mut flows.open, id.clone(), is_open);

        let prefix = run::task_id(&id, "");
        let from = (Name::from(prefix.as_str()), Name::from(""));
        let tasks = self.ids.range((Bound::Included(from), Bound::Unbounded));
        for (_, file) in tasks.take_while(|(task, _)| task.starts_with(&prefix)) {
            let task = &self.tasks[file];
            let is_astray = task.group.as_deref() == Some(&*id)
                && run.as_ref().is_some_and(|run| is_astray(run, task));
            set(&mut flows.astray, (id.clone(), file.clone()), is_astray);
        }
    }
}

/// Whether a step disagrees with its run's file. An active run's steps should be untouched, and a
/// closed run's steps should match its `outcomes`.
fn is_astray(run: &RunFile, task: &Task) -> bool {
    run.step_of(&task.id).is_some_and(|step| match run.state {
        RunState::Active => task.state != State::Pending || !task.attempts.is_empty(),
        RunState::Completed if task.is_stale() => true,
        _ => run.is_closed && run.is_started && run.outcomes.get(step) != Some(&task.state),
    })
}
