//! Which tasks the dependency graph shows. The page lays them out.

use std::collections::HashMap;

use axum::extract::Query;
use indexmap::IndexSet;
use serde_json::json;

use super::Scope;
use crate::format::record::State as TaskState;
use crate::ops::catalogue::Filter;
use crate::web::State;
use crate::web::reply::{self, Reply};

/// A graph with more nodes than this is unreadable on a screen.
const MOST_NODES: usize = 150;
/// With more tasks than this, unlinked tasks are left out, since they would crowd out the rest.
const FEW: usize = 20;

pub(super) async fn drawn(app: State, Query(scope): Query<Scope>) -> Reply {
    let catalogue = app.catalogue().await?;
    let snapshot = &catalogue.snapshot;
    let entries = catalogue.select(&Filter {
        group: scope.group.as_deref(),
        ..Filter::default()
    });
    let (mut places, mut members) = (
        HashMap::<&str, Vec<_>>::new(),
        HashMap::<&str, Vec<_>>::new(),
    );
    for (at, entry) in entries.iter().enumerate() {
        places.entry(&entry.id).or_default().push(at);
        if let Some(group) = entry.group.as_deref().filter(|_| entry.is_member) {
            members.entry(group).or_default().push(at);
        }
    }
    // A name that several tasks share stands for none of them.
    let task = |id: &str| places.get(id).filter(|all| all.len() == 1);
    let group = |name: &str| members.get(name).filter(|_| snapshot.means_group(name));
    let (mut edges, mut neighbours) = (Vec::new(), vec![Vec::new(); entries.len()]);
    for (to, entry) in entries.iter().enumerate() {
        // A review hangs from its parent alone.
        let names = entry.depends_on.iter().filter(|_| !entry.is_review);
        let upstream = names.filter_map(|name| task(name).or_else(|| group(name)));
        let watched = entry.after_failure.iter().filter_map(|id| task(id));
        let upstream = IndexSet::<_>::from_iter(upstream.chain(watched).flatten());
        let parent = entry.parent.iter().filter_map(|id| task(id)).flatten();
        let upstream = upstream.into_iter().map(|from| (*from, false));
        for (from, is_parent) in upstream.chain(parent.map(|from| (*from, true))) {
            edges.push((from, to, is_parent));
            neighbours[from].push(to);
            neighbours[to].push(from);
        }
    }

    // Pick the nodes breadth-first, starting from the tasks that are running or waiting for a person.
    let mut seeds = Vec::from_iter(
        (0..entries.len()).filter(|at| entries.len() <= FEW || !neighbours[*at].is_empty()),
    );
    seeds.sort_by_key(|at| {
        (
            neighbours[*at].is_empty(),
            !matches!(entries[*at].state, TaskState::Assigned | TaskState::Waiting),
        )
    });
    let mut shown = IndexSet::new();
    for &seed in &seeds {
        let mut next = shown.len();
        if next == MOST_NODES {
            break;
        }
        shown.insert(seed);
        while let Some(&at) = shown.get_index(next) {
            shown.extend(&neighbours[at]);
            shown.truncate(MOST_NODES);
            next += 1;
        }
    }
    // The order is independent of the tasks' states, so that the layout is stable while they change.
    shown.sort_by_key(|at: &usize| (entries[*at].created_at(), &entries[*at].id));
    let mut edges = Vec::from_iter(edges.into_iter().filter_map(|(from, to, is_parent)| {
        Some((
            shown.get_index_of(&from)?,
            shown.get_index_of(&to)?,
            is_parent,
        ))
    }));
    edges.sort_unstable();
    reply::json(&json!({
        "nodes": catalogue.cards(&Vec::from_iter(shown.iter().map(|at| entries[*at])), MOST_NODES),
        "edges": edges,
        "linked": seeds.len(),
        "total": entries.len(),
    }))
}
