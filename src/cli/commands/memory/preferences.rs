//! `gitcrew memory preferences`, `prefer`, `weaken`, `set` and `forget`

use anyhow::Result;
use serde_json::json;

use crate::cli::context::Context;
use crate::cli::output::{self, Table};
use crate::format::memory::preference::{Confidence, Taste};
use crate::ops;
use crate::ops::memory::{Change, Corrected, Correction, Preference};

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
    let listed = ops::memory::preferences(&context.open().await?, args.agent.as_deref())?;
    super::warn(&listed.warnings);
    let rows = listed.found;
    if context.json {
        output::json(&rows);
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
    let Target {
        agent,
        category,
        value,
    } = target;
    let correction = Correction {
        agent,
        category,
        value,
        change,
        evidence,
    };
    let corrected = ops::memory::correct(&context.open().await?, correction).await?;
    super::warn(&corrected.warnings);
    match (corrected.found, context.json) {
        (Corrected::Now(preference), true) => output::json(&preference),
        (Corrected::Now(preference), false) => print(&[preference]),
        (Corrected::Forgotten { agent, taste }, true) => {
            let Taste { category, value } = &taste;
            output::json(
                &json!({"agent": agent, "id": taste.id(), "category": category, "value": value}),
            );
        }
        (Corrected::Forgotten { agent, taste }, false) => {
            output::print(&format!("{agent} forgot {taste}"))
        }
    }
    Ok(())
}

fn print(rows: &[Preference]) {
    let mut table = Table::new(&[
        "agent",
        "id",
        "confidence",
        "in prompt",
        "category",
        "value",
        "evidence",
    ]);
    for preference in rows {
        table.row([
            preference.agent.clone(),
            preference.id.clone(),
            preference.confidence.to_string(),
            if preference.in_prompt { "yes" } else { "no" }.to_owned(),
            output::fit(&preference.category, 24),
            output::fit(&preference.value, 80),
            output::fit(preference.evidence.as_deref().unwrap_or_default(), 60),
        ]);
    }
    table.print();
}
