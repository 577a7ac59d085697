//! `gitcrew memory preferences`, `prefer`, `weaken`, `set` and `forget`

use anyhow::{Result, anyhow, bail};
use jiff::Timestamp;
use serde_json::json;

use crate::cli::context::Context;
use crate::cli::output::{self, Table};
use crate::cli::usage;
use crate::model::memory::preference::{Confidence, Standing, Taste};
use crate::model::{registry, text};
use crate::rules::memory::Request;
use crate::rules::memory::preferences::{self, Change};
use crate::rules::snapshot::Snapshot;
use crate::view::team::preference;

#[derive(clap::Args)]
#[command(after_help = "\
Confidence halves in 90 days without feedback. An agent's five strongest above 0.3 enter its prompts.")]
pub(super) struct List {
    /// An agent's id, or a role's alias [default: every agent]
    agent: Option<String>,
}

#[derive(clap::Args)]
pub(super) struct Target {
    /// An agent's id, or a role's alias
    agent: String,
    /// What it is about, such as tone. With no value, an id that `memory preferences` shows
    #[arg(value_name = "CATEGORY|ID")]
    category: String,
    /// What is preferred
    value: Option<String>,
}

#[derive(clap::Args)]
pub(super) struct Feed {
    #[command(flatten)]
    target: Target,
    /// Why you say so
    #[arg(long, value_name = "TEXT")]
    evidence: Option<String>,
}

#[derive(clap::Args)]
pub(super) struct Set {
    #[command(flatten)]
    feed: Feed,
    /// From 0 to 1
    #[arg(long, value_name = "NUMBER", value_parser = Confidence::parse, allow_negative_numbers = true)]
    confidence: Confidence,
}

pub(super) async fn list(args: List, context: &Context) -> Result<()> {
    let (snapshot, now) = (context.open().await?.snapshot(), Timestamp::now());
    let mut rows = Vec::new();
    if let Some(agent) = &args.agent {
        warn_of_stranger(&snapshot, agent);
        let (owner, all) = (
            preferences::owner(&snapshot, agent),
            preferences::of(&snapshot, agent, now)?,
        );
        rows.extend(all.into_iter().map(|it| (owner.clone(), it)));
    } else {
        super::warn_of(snapshot.memory.preferences.flaws());
        for file in snapshot.memory.preferences.each() {
            let all = file.read.map(|all| all.ranked(now)).unwrap_or_default();
            rows.extend(all.into_iter().map(|it| (file.name.to_owned(), it)));
        }
    }
    if context.json {
        output::json(&Vec::from_iter(
            rows.iter().map(|(agent, it)| preference(agent, it)),
        ));
    } else if rows.is_empty() {
        output::note("no preferences yet; `gitcrew memory prefer AGENT CATEGORY VALUE` adds one");
    } else {
        print(&rows);
    }
    Ok(())
}

pub(super) async fn feed(args: Feed, is_against: bool, context: &Context) -> Result<()> {
    let feed = Change::Feed { is_against };
    change(args.target, feed, args.evidence, context).await
}

pub(super) async fn set(args: Set, context: &Context) -> Result<()> {
    let Feed { target, evidence } = args.feed;
    change(target, Change::Set(args.confidence), evidence, context).await
}

pub(super) async fn forget(target: Target, context: &Context) -> Result<()> {
    change(target, Change::Forget, None, context).await
}

async fn change(
    target: Target,
    change: Change,
    evidence: Option<String>,
    context: &Context,
) -> Result<()> {
    let typed = (target.value.as_ref()).map(|value| Taste::new(&target.category, value));
    let typed = typed.transpose().map_err(usage)?;
    let queue = context.open().await?;
    let (before, now) = (queue.snapshot(), Timestamp::now());
    let agent = target.agent.trim();
    if !is_known(&before, agent) {
        registry::check_agent_id(agent).map_err(usage)?;
    }
    let (owner, known) = (
        preferences::owner(&before, agent),
        preferences::of(&before, agent, now)?,
    );
    let is = |id: &str, it: &Standing<'_>| it.preference.taste.id() == id;
    let id = (typed.as_ref()).map_or_else(|| target.category.trim().to_lowercase(), Taste::id);
    let old = known.iter().find(|it| is(&id, it));
    let Some(taste) = typed.or(old.map(|old| old.preference.taste.clone())) else {
        bail!(
            "{owner} has no preference with the id {id:?}; give a category and a value, or an id from `gitcrew memory preferences`"
        );
    };
    warn_of_stranger(&before, agent);
    if old.is_none() && matches!(change, Change::Feed { is_against: true }) {
        super::warn(&format!(
            "{owner} had no such preference, so it starts at 0.4 and can enter prompts; for a dislike, `forget` it and `prefer` its opposite"
        ));
    }
    let request = Request::Preference {
        agent: agent.to_owned(),
        taste: taste.clone(),
        change,
        evidence: evidence.unwrap_or_default(),
    };
    super::submit(&queue, request).await?;

    if matches!(change, Change::Forget) {
        if context.json {
            let Taste { category, value } = &taste;
            output::json(&json!({"agent": owner, "id": id, "category": category, "value": value}));
        } else {
            output::print(&format!("{owner} forgot {taste}"));
        }
        return Ok(());
    }
    let after = queue.refresh().await?;
    let mut all = preferences::of(&after, agent, now)?.into_iter();
    let new = (all.find(|it| is(&id, it)))
        .ok_or_else(|| anyhow!("it was saved, but someone has removed it since"))?;
    if context.json {
        output::json(&preference(&owner, &new));
    } else {
        print(&[(owner, new)]);
    }
    Ok(())
}

fn is_known(snapshot: &Snapshot, agent: &str) -> bool {
    let owner = preferences::owner(snapshot, agent);
    snapshot.team.role(agent).is_some()
        || snapshot.registry().get(agent).is_some()
        || snapshot.memory.preferences.get(&owner).is_some()
}

/// Not an error: its worker may be yet to start.
fn warn_of_stranger(snapshot: &Snapshot, agent: &str) {
    if is_known(snapshot, agent) {
        return;
    }
    let registered = snapshot.registry().agents.iter().map(|it| it.id.as_str());
    let names = registered.chain(snapshot.team.roles().map(|role| role.name.as_str()));
    let hint = text::closest(agent, names).map(|near| format!(" (did you mean {near}?)"));
    let hint = hint.unwrap_or_default();
    super::warn(&format!(
        "no role or registered agent is named {agent}{hint}"
    ));
}

fn print(rows: &[(String, Standing<'_>)]) {
    let mut table = Table::new(&[
        "agent",
        "id",
        "confidence",
        "in prompt",
        "category",
        "value",
        "evidence",
    ]);
    for (agent, standing) in rows {
        let preference = standing.preference;
        table.row([
            agent.clone(),
            preference.taste.id(),
            standing.confidence.to_string(),
            if standing.is_in_prompt { "yes" } else { "no" }.to_owned(),
            output::fit(&preference.taste.category, 24),
            output::fit(&preference.taste.value, 80),
            output::fit(preference.evidence.as_deref().unwrap_or_default(), 60),
        ]);
    }
    table.print();
}
