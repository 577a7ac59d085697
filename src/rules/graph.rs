//! The dependency graph: cycles, ancestors and an order to show tasks in.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use petgraph::graphmap::DiGraphMap;

use super::Refusal;
use super::snapshot::Snapshot;
use crate::format::record::State;
use crate::format::task::Task;

/// One cycle from each knot (strongly connected component) of unfinished tasks that wait for each other.
pub(crate) fn cycles(snapshot: &Snapshot) -> Vec<Cycle> {
    let mut graph = DiGraphMap::<&str, ()>::new();
    for task in snapshot.unfinished() {
        for upstream in upstream(snapshot, task).filter(|upstream| !upstream.state.is_finished()) {
            graph.add_edge(&task.file, &upstream.file, ());
        }
    }
    let id = |file: &str| {
        snapshot
            .task(file)
            .map(|task| task.id.clone())
            .unwrap_or_default()
    };
    let knots = petgraph::algo::kosaraju_scc(&graph)
        .into_iter()
        .filter(|knot| knot.len() > 1 || graph.contains_edge(knot[0], knot[0]));
    knots
        .map(|mut knot| {
            knot.sort_unstable();
            let (mut walk, mut at) = (indexmap::IndexSet::new(), knot[0]);
            while walk.insert(at) {
                at = graph
                    .neighbors(at)
                    .find(|next| knot.binary_search(next).is_ok())
                    .unwrap_or(at);
            }
            let mut ids: Vec<_> = walk
                .iter()
                .skip_while(|file| **file != at)
                .chain([&at])
                .map(|file| id(file))
                .collect();
            if ids.len() > 12 {
                ids.splice(6..ids.len() - 5, ["…".to_owned()]);
            }
            Cycle {
                files: knot.into_iter().map(str::to_owned).collect(),
                description: format!("a dependency cycle: {}", ids.join(" -> ")),
            }
        })
        .collect()
}

pub(crate) struct Cycle {
    /// Every task in the knot, sorted.
    pub(crate) files: Vec<String>,
    pub(crate) description: String,
}

/// Refuses a cycle that any of `written` is part of.
pub(super) fn refuse_cycles(snapshot: &Snapshot, written: &[Arc<Task>]) -> Result<(), Refusal> {
    let suspects = written.iter().filter(|task| {
        !task.depends_on.is_empty() && snapshot.dependents(&task.id).next().is_some()
    });
    let suspects: HashSet<_> = suspects.map(|task| &task.file).collect();
    if suspects.is_empty() {
        return Ok(());
    }
    match cycles(snapshot)
        .into_iter()
        .find(|cycle| cycle.files.iter().any(|file| suspects.contains(file)))
    {
        Some(cycle) => Err(Refusal::new(format!(
            "that would make {}",
            cycle.description
        ))),
        None => Ok(()),
    }
}

pub(crate) fn upstream<'a>(
    snapshot: &'a Snapshot,
    task: &'a Task,
) -> impl Iterator<Item = &'a Arc<Task>> {
    task.depends_on
        .iter()
        .filter_map(|id| snapshot.dependency(id))
}

/// The task's dependencies, then theirs, and so on: nearest first, each once.
pub(crate) fn ancestors<'a>(
    snapshot: &'a Snapshot,
    task: &'a Task,
) -> impl Iterator<Item = &'a Arc<Task>> {
    let mut seen = HashSet::from([task.file.as_str()]);
    let mut next: VecDeque<_> = upstream(snapshot, task).collect();
    std::iter::from_fn(move || {
        loop {
            let ancestor = next.pop_front()?;
            if seen.insert(&ancestor.file) {
                next.extend(upstream(snapshot, ancestor));
                return Some(ancestor);
            }
        }
    })
}

/// The ids of the completed tasks that depend on a task in `changed` that is pending again.
pub(crate) fn outdated<'a>(snapshot: &'a Snapshot, changed: &[Arc<Task>]) -> Vec<&'a str> {
    let reopened = changed.iter().filter(|task| task.state == State::Pending);
    let reopened: HashSet<_> = reopened.map(|task| &task.id).collect();
    let outdated = snapshot.at_hand().filter(|task| {
        task.state == State::Completed
            && !task.is_merge_or_hook()
            && task.depends_on.iter().any(|id| reopened.contains(id))
    });
    outdated.map(|task| task.id.as_str()).collect()
}

/// `tasks`, and all that depend on them however indirectly. This reads the whole archive.
pub(super) fn with_downstream(snapshot: &Snapshot, mut tasks: Vec<Arc<Task>>) -> Vec<Arc<Task>> {
    let mut dependents = HashMap::<&str, Vec<_>>::new();
    for task in snapshot.tasks() {
        for id in &task.depends_on {
            dependents.entry(id).or_default().push(task);
        }
    }
    let mut seen: HashSet<_> = tasks.iter().map(|task| task.file.clone()).collect();
    let (mut next, mut found) = (VecDeque::from(tasks.clone()), Vec::new());
    while let Some(task) = next.pop_front() {
        for dependent in dependents.remove(task.id.as_str()).unwrap_or_default() {
            if seen.insert(dependent.file.clone()) {
                next.push_back(dependent.clone());
                found.push(dependent.clone());
            }
        }
    }
    // A task that runs again creates its own subtasks and merge tasks, so the old ones are left
    // out: running them too would pay for the work twice.
    let ids: HashSet<_> = tasks.iter().chain(&found).map(|it| it.id.clone()).collect();
    let is_offspring = |task: &Task| {
        let parent = task.parent.as_ref().filter(|parent| ids.contains(*parent));
        parent.is_some_and(|parent| {
            task.is_merge_or_hook() || task.id.starts_with(&format!("{parent}."))
        })
    };
    tasks.extend(found.into_iter().filter(|task| !is_offspring(task)));
    tasks
}

/// `tasks` with their phases: 1 for a task that depends on none of the others, and so on. They are
/// sorted by group, phase, age and path. Tasks in or behind a cycle come last.
pub(crate) fn phases(snapshot: &Snapshot, tasks: &[Arc<Task>]) -> Vec<(usize, Arc<Task>)> {
    let index: HashMap<_, _> = tasks
        .iter()
        .enumerate()
        .map(|(at, task)| (task.file.as_str(), at))
        .collect();
    let mut downstream = vec![Vec::new(); tasks.len()];
    let mut open = vec![0usize; tasks.len()];
    for (at, task) in tasks.iter().enumerate() {
        for from in
            upstream(snapshot, task).filter_map(|upstream| index.get(upstream.file.as_str()))
        {
            downstream[*from].push(at);
            open[at] += 1;
        }
    }
    let mut phase = vec![1; tasks.len()];
    let mut free: Vec<_> = (0..tasks.len()).filter(|at| open[*at] == 0).collect();
    while let Some(from) = free.pop() {
        for &at in &downstream[from] {
            phase[at] = phase[at].max(phase[from] + 1);
            open[at] -= 1;
            free.extend((open[at] == 0).then_some(at));
        }
    }
    let mut order: Vec<_> = (0..tasks.len()).collect();
    order.sort_by_key(|&at| {
        (
            &tasks[at].group,
            open[at] > 0,
            phase[at],
            tasks[at].created_at,
            &tasks[at].file,
        )
    });
    order
        .into_iter()
        .map(|at| (phase[at], tasks[at].clone()))
        .collect()
}
