//! What the forms offer, and what they start from.

use std::collections::BTreeSet;

use axum::extract::Query;
use indexmap::{IndexMap, IndexSet};
use serde::Deserialize;
use serde_json::json;

use super::{MOST_GROUPS, Name};
use crate::format::builtin::Builtin;
use crate::format::task::table::{self, Trait};
use crate::format::{code, registry};
use crate::ops::view::team;
use crate::web::reply::{self, Reply};
use crate::web::{State, api};

const MOST_TASKS_OFFERED: usize = 8;
const MOST_GROUPS_OFFERED: usize = 3;

#[derive(Deserialize)]
pub(super) struct Typed {
    #[serde(default)]
    q: String,
}

pub(super) async fn suggestions(app: State) -> Reply {
    let catalogue = app.catalogue().await?;
    let snapshot = &catalogue.snapshot;
    let agents = team::with_roles(snapshot);
    let mut types = BTreeSet::from_iter(agents.iter().flat_map(|agent| &agent.capabilities));
    types.retain(|kind| *kind != registry::ANY && !Builtin::is_reserved(kind));
    let mut groups = IndexSet::<_>::from_iter(
        catalogue
            .entries
            .iter()
            .filter_map(|entry| entry.group.as_deref()),
    );
    groups.truncate(MOST_GROUPS);
    let used = snapshot
        .loaded()
        .filter_map(|task| Some(task.code.as_ref()?.repo.as_str()));
    let known = app.repos.configs.keys().map(String::as_str).chain(used);
    reply::json(&json!({
        "types": types,
        "agents": Vec::from_iter(agents.iter().map(|agent| &agent.id)),
        "groups": groups,
        "repos": IndexSet::<_>::from_iter([code::THIS_REPO].into_iter().chain(known)),
        "checks": BTreeSet::from_iter(snapshot.loaded().filter_map(|task| task.check.as_ref())),
    }))
}

/// The tasks and groups that a task could depend on, by words in their names. An archived task is found by its id.
pub(super) async fn pick(app: State, Query(typed): Query<Typed>) -> Reply {
    let catalogue = app.catalogue().await?;
    let (snapshot, lower) = (&catalogue.snapshot, typed.q.trim().to_lowercase());
    let fits = |name: &str| {
        let name = name.to_lowercase();
        lower.split_whitespace().all(|word| name.contains(word))
    };
    let titled = snapshot.loaded().filter(|task| fits(&task.caption()));
    let titled = BTreeSet::from_iter(titled.map(|task| task.id.as_str()));
    let mut tasks = catalogue.those(|entry| titled.contains(&*entry.id) || fits(&entry.id));
    tasks.sort_by_key(|entry| *entry.id != *typed.q.trim());
    let groups = IndexSet::<_>::from_iter(
        catalogue
            .entries
            .iter()
            .filter_map(|entry| entry.group.as_deref()),
    );
    let groups = groups
        .into_iter()
        .filter(|group| fits(group) && snapshot.means_group(group));
    reply::json(&json!({
        "tasks": catalogue.cards(&tasks, MOST_TASKS_OFFERED),
        "groups": Vec::from_iter(groups.take(MOST_GROUPS_OFFERED)),
    }))
}

/// The fields that a person may edit, each as its JSON is written, since a browser would round long numbers.
pub(super) async fn source(app: State, Query(name): Query<Name>) -> Reply {
    let task = api::find(&app.queue.snapshot(), &name.id)?;
    let own = task.document.entries().filter(|(key, value)| {
        !table::has(key, Trait::ByWorker)
            && !["updated_at", task.state_key].contains(key)
            && value.get() != "null"
    });
    reply::json(&json!({
        "file": task.file,
    "version": task.version(),
        "status": task.state.as_str(),
        "input_key": task.input_key,
        "depends_on": task.depends_on,
        "outputs": task.outputs,
        "fields": IndexMap::<_, _>::from_iter(own.map(|(key, value)| (key, value.get()))),
    }))
}
