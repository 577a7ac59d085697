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
    let (mut graph, mut groups) = (DiGraphMap::<Node<'_>, ()>::new(), HashSet::new());
    for task in snapshot.unfinished() {
        for name in task.earlier() {
            let from = Node::Task(&task.file);
            match snapshot.named(name).as_slice() {
                [upstream] if !upstream.state.is_finished() => {
                    graph.add_edge(from, Node::Task(&upstream.file), ());
                }
                [] => {
                    graph.add_edge(from, Node::Group(name), ());
                    groups.insert(name.as_str());
                }
                _ => {}
            }
        }
    }
    // Only a task that depends on something can be in a cycle.
    for task in snapshot
        .unfinished()
        .filter(|it| it.earlier().next().is_some())
    {
        if let Some(group) = task.member_of().filter(|it| groups.contains(it)) {
            graph.add_edge(Node::Group(group), Node::Task(&task.file), ());
        }
    }
    let id = |node: &Node<'_>| match node {
        Node::Task(file) => (snapshot.task(file).map(|task| task.id.clone())).unwrap_or_default(),
        Node::Group(name) => format!("the group {name}"),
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
                .skip_while(|node| **node != at)
                .chain([&at])
                .map(id)
                .collect();
            if ids.len() > 12 {
                ids.splice(6..ids.len() - 5, ["…".to_owned()]);
            }
            let file = |node| match node {
                Node::Task(file) => Some(file.to_owned()),
                Node::Group(_) => None,
            };
            Cycle {
                files: knot.into_iter().filter_map(file).collect(),
                description: format!("a dependency cycle: {}", ids.join(" -> ")),
            }
        })
        .collect()
}

/// A group is a node of its own, so that many tasks after a large group make few edges.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Node<'a> {
    /// By its file.
    Task(&'a str),
    Group(&'a str),
}

/// For a walk from tasks to the pending tasks that wait for them.
#[derive(Default)]
pub(crate) struct Downstream<'a> {
    groups: HashSet<&'a str>,
}

impl<'a> Downstream<'a> {
    /// The tasks that depend on `task`. Those that depend on its group are given only for the first member.
    pub(crate) fn of(
        &mut self,
        snapshot: &'a Snapshot,
        task: &'a Task,
    ) -> impl Iterator<Item = &'a Arc<Task>> + use<'a> {
        let group = snapshot.awaited_group(task);
        let group = group.filter(|group| self.groups.insert(group));
        let names = [task.id.as_str()].into_iter().chain(group);
        names.flat_map(|name| snapshot.dependents(name))
    }
}

pub(crate) struct Cycle {
    /// Every task in the knot, sorted.
    pub(crate) files: Vec<String>,
    pub(crate) description: String,
}

/// Refuses a cycle that any of `written` is part of.
pub(super) fn refuse_cycles(snapshot: &Snapshot, written: &[Arc<Task>]) -> Result<(), Refusal> {
    let suspects = written.iter().filter(|task| {
        let later = || {
            Downstream::default()
                .of(snapshot, task)
                .chain(snapshot.watchers(&task.id))
        };
        task.earlier().next().is_some() && later().next().is_some()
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

/// The tasks that `task` depends on, by id or as members of a group, each once. For a review, those of
/// the task that it judges, and then that task.
pub(crate) fn upstream<'a>(
    snapshot: &'a Snapshot,
    task: &'a Task,
) -> impl Iterator<Item = &'a Arc<Task>> {
    let (mut seen, author) = (HashSet::new(), snapshot.reviewed_by(task));
    let all = author.map_or(task, AsRef::as_ref).depends_on.iter();
    all.flat_map(|name| snapshot.prerequisites(name))
        .chain(author)
        .filter(move |upstream| seen.insert(&upstream.file))
}

/// The tasks in the `after_failure` of `task`.
pub(crate) fn watched<'a>(
    snapshot: &'a Snapshot,
    task: &Task,
) -> impl Iterator<Item = &'a Arc<Task>> {
    task.after_failure
        .iter()
        .filter_map(|id| snapshot.dependency(id))
}

/// The task's dependencies, then theirs, and so on: nearest first, each once.
pub(crate) fn ancestors<'a>(
    snapshot: &'a Snapshot,
    task: &'a Task,
) -> impl Iterator<Item = &'a Arc<Task>> {
    let (mut seen, mut names) = (HashSet::from([task.file.as_str()]), HashSet::new());
    let mut unread = VecDeque::from_iter(&task.depends_on);
    let mut next = VecDeque::<&Arc<Task>>::new();
    std::iter::from_fn(move || {
        loop {
            while next.is_empty() {
                let name = unread.pop_front()?;
                if names.insert(name) {
                    next.extend(snapshot.prerequisites(name));
                }
            }
            let ancestor = next.pop_front()?;
            if seen.insert(&ancestor.file) {
                unread.extend(&ancestor.depends_on);
                return Some(ancestor);
            }
        }
    })
}

/// The names by which other tasks can depend on `task`.
pub(in crate::rules) fn names_of<'a>(
    snapshot: &Snapshot,
    task: &'a Task,
) -> impl Iterator<Item = &'a str> + use<'a> {
    let group = task.member_of().filter(|it| snapshot.named(it).is_empty());
    [task.id.as_str()].into_iter().chain(group)
}

/// The ids of the completed tasks that depend on a task in `changed` that is pending again.
pub(crate) fn outdated<'a>(snapshot: &'a Snapshot, changed: &[Arc<Task>]) -> Vec<&'a str> {
    let reopened = changed
        .iter()
        .filter(|task| matches!(task.state, State::Pending | State::Suspended));
    let reopened: HashSet<_> = reopened.flat_map(|task| names_of(snapshot, task)).collect();
    let outdated = snapshot.at_hand().filter(|task| {
        task.has_answer()
            && !task.is_merge_or_hook()
            && (task.depends_on.iter()).any(|name| reopened.contains(name.as_str()))
    });
    outdated.map(|task| task.id.as_str()).collect()
}

/// `tasks`, and all that depend on them however indirectly. This reads the whole archive.
pub(super) fn with_downstream(snapshot: &Snapshot, mut tasks: Vec<Arc<Task>>) -> Vec<Arc<Task>> {
    let mut dependents = HashMap::<&str, Vec<_>>::new();
    for task in snapshot.tasks().filter(|task| !task.is_dropped()) {
        for id in task.earlier() {
            dependents.entry(id).or_default().push(task);
        }
    }
    let mut seen: HashSet<_> = tasks.iter().map(|task| task.file.clone()).collect();
    let (mut next, mut found) = (VecDeque::from(tasks.clone()), Vec::new());
    while let Some(task) = next.pop_front() {
        // What depends on a step with `each` depends on its items.
        let step = task.parent.as_deref().filter(|_| task.is_item());
        let names = names_of(snapshot, &task).chain(step);
        for dependent in names.filter_map(|name| dependents.remove(name)).flatten() {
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
        task.is_offspring() && task.parent.as_ref().is_some_and(|it| ids.contains(it))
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
    // After the tasks comes a node for each group that one of them depends on.
    let (mut edges, mut groups) = (Vec::new(), HashMap::new());
    for (at, task) in tasks.iter().enumerate() {
        for name in task.earlier().chain(&task.review_of) {
            let next = tasks.len() + groups.len();
            let from = match snapshot.named(name).as_slice() {
                [] => Some(*groups.entry(name.as_str()).or_insert(next)),
                [upstream] => index.get(upstream.file.as_str()).copied(),
                _ => None,
            };
            edges.extend(from.map(|from| (from, at)));
        }
    }
    let group = |(at, task): (usize, &Arc<Task>)| Some((at, *groups.get(task.member_of()?)?));
    edges.extend(tasks.iter().enumerate().filter_map(group));
    let nodes = tasks.len() + groups.len();
    let (mut downstream, mut open) = (vec![Vec::new(); nodes], vec![0usize; nodes]);
    for (from, at) in edges {
        downstream[from].push(at);
        open[at] += 1;
    }
    let is_task = |at: usize| usize::from(at < tasks.len());
    let mut phase = Vec::from_iter((0..nodes).map(is_task));
    let mut free: Vec<_> = (0..nodes).filter(|at| open[*at] == 0).collect();
    while let Some(from) = free.pop() {
        for &at in &downstream[from] {
            phase[at] = phase[at].max(phase[from] + is_task(at));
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
