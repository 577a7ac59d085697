//! Searches the history, and reads or corrects what the agents have learnt.

use serde::Serialize;
use serde_json::Value;

use super::{Snapshot, bad_request, not_found, submit};
use crate::format::document::ParseError;
use crate::format::memory::pattern::Pattern;
use crate::format::memory::preference::{Confidence, Standing, Taste};
use crate::format::{fields, registry, text};
use crate::queue::{Error, Queue};
use crate::rules::Operation;
use crate::rules::features::memory::{Request, patterns, preferences};
use crate::search::{self, Hit, Kind, Query};
use crate::store::git::GitStore;

pub(crate) use crate::rules::features::memory::preferences::Change;

/// A reply, with warnings to show to the user.
pub(crate) struct WithWarnings<T> {
    pub(crate) found: T,
    pub(crate) warnings: Vec<String>,
}

/// One preference of an agent. The serialized fields are a stable API.
#[derive(Serialize)]
pub(crate) struct Preference {
    pub(crate) agent: String,
    pub(crate) id: String,
    pub(crate) category: String,
    pub(crate) value: String,
    pub(crate) confidence: Confidence,
    pub(crate) in_prompt: bool,
    pub(crate) evidence: Option<String>,
    updated_at: Option<String>,
}

pub(crate) struct Correction {
    /// An agent's id, or a role's alias.
    pub(crate) agent: String,
    /// The preference's category or, if `value` is `None`, its id.
    pub(crate) category: String,
    pub(crate) value: Option<String>,
    pub(crate) change: Change,
    pub(crate) evidence: Option<String>,
}

pub(crate) enum Corrected {
    Now(Preference),
    Forgotten { agent: String, taste: Taste },
}

/// Searches the history for entries that contain all of `words`, newest first.
pub(crate) async fn search(
    queue: &Queue,
    words: &str,
    kind: Option<Kind>,
    limit: u32,
) -> Result<Vec<Hit>, Error> {
    let query = Query::new(words, kind, limit).map_err(bad_request)?;
    Ok(search::search(history(queue)?, queue.snapshot().revision.as_ref(), query).await?)
}

/// Builds this machine's search index afresh, and returns how many entries it has.
pub(crate) async fn rebuild(queue: &Queue) -> Result<i64, Error> {
    Ok(search::rebuild(history(queue)?).await?)
}

/// The preferences of one agent or of all agents, each agent's strongest first.
pub(crate) fn preferences(
    queue: &Queue,
    agent: Option<&str>,
) -> Result<WithWarnings<Vec<Preference>>, Error> {
    let (snapshot, now) = (queue.snapshot(), queue.clock().calendar());
    if let Some(agent) = agent {
        let owner = preferences::owner(&snapshot, agent);
        let all = preferences::of(&snapshot, agent, now)?;
        return Ok(WithWarnings {
            found: all.iter().map(|it| Preference::of(&owner, it)).collect(),
            warnings: Vec::from_iter(stranger(&snapshot, agent)),
        });
    }
    let mut found = Vec::new();
    for file in snapshot.memory.preferences.each() {
        let all = file.read.map(|all| all.ranked(now)).unwrap_or_default();
        found.extend(all.iter().map(|it| Preference::of(file.name, it)));
    }
    Ok(WithWarnings {
        found,
        warnings: left_out(snapshot.memory.preferences.flaws()),
    })
}

pub(crate) async fn correct(
    queue: &Queue,
    correction: Correction,
) -> Result<WithWarnings<Corrected>, Error> {
    let Correction {
        agent,
        category,
        value,
        change,
        evidence,
    } = correction;
    let typed = value.map(|value| Taste::new(&category, &value));
    let typed = typed.transpose().map_err(bad_request)?;
    let (before, now, agent) = (queue.snapshot(), queue.clock().calendar(), agent.trim());
    let mut warnings = Vec::from_iter(stranger(&before, agent));
    if !warnings.is_empty() {
        registry::check_agent_id(agent).map_err(bad_request)?;
    }
    let owner = preferences::owner(&before, agent);
    let id = typed
        .as_ref()
        .map_or_else(|| category.trim().to_lowercase(), Taste::id);
    let is_meant = |it: &Standing<'_>| it.preference.taste.id() == id;
    let old = preferences::of(&before, agent, now)?
        .into_iter()
        .find(is_meant);
    let old = old.map(|old| old.preference.taste.clone());
    if old.is_none() && matches!(change, Change::Feed { is_against: true }) {
        warnings.push(format!(
            "{owner} had no such preference, so it starts at 0.3 and enters no prompt; for a dislike, `prefer` its opposite"
        ));
    }
    let taste = typed.or(old).ok_or_else(|| {
        not_found(format!(
            "{owner} has no preference with the id {id:?}; give a category and a value, or an id from `gitcrew memory preferences`"
        ))
    })?;
    let request = Request::Preference {
        agent: agent.to_owned(),
        taste: taste.clone(),
        change,
        evidence: evidence.unwrap_or_default(),
    };
    submit(queue, |by| Operation::Memory { request, by }).await?;
    let found = if matches!(change, Change::Forget) {
        Corrected::Forgotten {
            agent: owner,
            taste,
        }
    } else {
        let after = queue.refresh().await?;
        let new = preferences::of(&after, agent, now)?
            .into_iter()
            .find(is_meant);
        let new = new.ok_or_else(|| not_found("it was saved, but someone has removed it since"))?;
        Corrected::Now(Preference::of(&owner, &new))
    };
    Ok(WithWarnings { found, warnings })
}

/// Each pattern with its name. Given a `request`, only the patterns that match it, the best first.
pub(crate) fn patterns<'a>(
    snapshot: &'a Snapshot,
    request: Option<&str>,
) -> WithWarnings<Vec<(&'a str, &'a Pattern)>> {
    WithWarnings {
        found: match request {
            Some(request) => patterns::matching(snapshot, request),
            None => patterns::all(snapshot),
        },
        warnings: left_out(snapshot.memory.patterns.flaws()),
    }
}

/// A pattern, as the content of a flow's file.
pub(crate) fn pattern_as_flow(snapshot: &Snapshot, name: &str) -> Result<Value, Error> {
    Ok(patterns::named(snapshot, name)?.flow())
}

pub(crate) async fn forget_pattern(queue: &Queue, name: &str) -> Result<(), Error> {
    let request = Request::ForgetPattern {
        name: name.to_owned(),
    };
    submit(queue, |by| Operation::Memory { request, by })
        .await
        .map(drop)
}

impl Preference {
    fn of(agent: &str, standing: &Standing<'_>) -> Self {
        let preference = standing.preference;
        Self {
            agent: agent.to_owned(),
            id: preference.taste.id(),
            category: preference.taste.category.clone(),
            value: preference.taste.value.clone(),
            confidence: standing.confidence,
            in_prompt: standing.is_in_prompt,
            evidence: preference.evidence.clone(),
            updated_at: preference.updated_at.map(fields::stamp),
        }
    }
}

fn history(queue: &Queue) -> Result<&GitStore, Error> {
    queue
        .git()
        .ok_or_else(|| not_found("this queue keeps no history"))
}

/// A warning if the queue doesn't know `agent`. It isn't an error, since the agent's worker may start later.
fn stranger(snapshot: &Snapshot, agent: &str) -> Option<String> {
    let owner = preferences::owner(snapshot, agent);
    if snapshot.team.role(agent).is_some()
        || snapshot.registry().get(agent).is_some()
        || snapshot.memory.preferences.get(&owner).is_some()
    {
        return None;
    }
    let registered = snapshot.registry().agents.iter().map(|it| it.id.as_str());
    let names = registered.chain(snapshot.team.roles().map(|role| role.name.as_str()));
    let hint = text::closest(agent, names).map(|near| format!(" (did you mean {near}?)"));
    Some(format!(
        "no role or registered agent is named {agent}{}",
        hint.unwrap_or_default()
    ))
}

fn left_out<'a>(flaws: impl Iterator<Item = (&'a str, ParseError)>) -> Vec<String> {
    flaws
        .map(|(file, flaw)| format!("{file} is left out: {flaw}"))
        .collect()
}
