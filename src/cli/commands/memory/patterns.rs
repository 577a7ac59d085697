//! `gitcrew memory patterns` and `pattern`

use anyhow::Result;
use serde_json::{Value, json};

use crate::cli::context::Context;
use crate::cli::output::{self, Table};
use crate::format::memory::pattern::{Pattern, PatternStep};
use crate::format::{fields, text};
use crate::ops;
use crate::ops::memory::WithWarnings;

#[derive(clap::Args)]
pub(super) struct List {
    /// A request. Only the patterns that match it are listed, the best first
    text: Vec<String>,
}

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gitcrew memory pattern plan-3fa2c1 > flows/launch.yaml
  gitcrew memory pattern plan-3fa2c1 --forget")]
pub(super) struct One {
    /// A name that `memory patterns` shows
    name: String,
    /// Remove it
    #[arg(long)]
    forget: bool,
}

pub(super) async fn list(args: List, context: &Context) -> Result<()> {
    let snapshot = context.open().await?.snapshot();
    let request = (!args.text.is_empty()).then(|| args.text.join(" "));
    let WithWarnings { found, warnings } = ops::memory::patterns(&snapshot, request.as_deref());
    super::warn(&warnings);
    if context.json {
        output::json(&Vec::from_iter(
            found.iter().map(|(name, it)| as_json(name, it)),
        ));
        return Ok(());
    }
    if found.is_empty() {
        output::note(match request {
            Some(_) => "no pattern matches",
            None => "no patterns yet; a run or a plan yields one when it completes",
        });
        return Ok(());
    }
    let mut table = Table::new(&["name", "successes", "steps", "last used for"]);
    for (name, pattern) in found {
        let steps: Vec<_> = pattern.steps.iter().map(label).collect();
        table.row([
            name.to_owned(),
            pattern.successes.to_string(),
            output::fit(&steps.join(", "), 60),
            output::fit(pattern.about.last().map_or("", String::as_str), 60),
        ]);
    }
    table.print();
    Ok(())
}

pub(super) async fn one(One { name, forget }: One, context: &Context) -> Result<()> {
    let queue = context.open().await?;
    if forget {
        ops::memory::forget_pattern(&queue, &name).await?;
        if context.json {
            output::json(&json!({"name": name}));
        } else {
            output::print(&format!("forgot {}", text::one_line(&name)));
        }
        return Ok(());
    }
    let flow = ops::memory::pattern_as_flow(&queue.snapshot(), &name)?;
    if context.json {
        output::json(&flow);
    } else {
        output::content(serde_saphyr::to_string(&flow)?.as_bytes());
    }
    Ok(())
}

/// The step's agent, or else its id. The id of a plan's step is only a number, so the agent says more.
fn label(step: &PatternStep) -> &str {
    step.doer[0].as_deref().unwrap_or(&step.id)
}

fn as_json(name: &str, pattern: &Pattern) -> Value {
    json!({
        "name": name,
        "successes": pattern.successes,
        "about": pattern.about,
        "updated_at": pattern.updated_at.map(fields::stamp),
        "flow": pattern.flow(),
    })
}
