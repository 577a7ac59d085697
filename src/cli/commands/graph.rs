//! `gitcrew graph`

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use serde_json::json;

use super::options::Filter;
use crate::cli::board;
use crate::cli::context::Context;
use crate::cli::output::{self, Table};
use crate::format::condition::Condition;
use crate::format::task::Task;
use crate::ops::{self, Explainer, Snapshot};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gitcrew graph
  gitcrew graph --group trade --mermaid > trade.mmd")]
pub(in crate::cli) struct Args {
    /// Print a Mermaid flowchart
    #[arg(long)]
    mermaid: bool,
    #[command(flatten)]
    filter: Filter,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    let queue = context.open().await?;
    let snapshot = ops::read::current(&queue);
    let tasks = ops::read::list(&queue, &snapshot, &args.filter.select(Vec::new()))?;
    let explainer = Explainer::new(&snapshot, queue.clock().calendar());
    if context.json {
        output::json(&json(&tasks));
    } else if args.mermaid {
        output::print(&mermaid(&snapshot, &tasks, &explainer));
    } else {
        table(&snapshot, &tasks, &explainer).print();
    }
    Ok(())
}

pub(super) fn json(tasks: &[(usize, Arc<Task>)]) -> serde_json::Value {
    let nodes: Vec<_> = tasks.iter().map(|(phase, task)| json!({"id": task.id, "file": task.file, "state": task.state.as_str(), "phase": phase, "when": task.when.as_ref().map(Condition::as_str)})).collect();
    let edges: Vec<_> = tasks
        .iter()
        .flat_map(|(_, task)| {
            task.depends_on
                .iter()
                .map(|from| json!({"from": from, "to": task.id}))
        })
        .collect();
    let others = tasks.iter().flat_map(|(_, task)| {
        other_edges(task).map(|(from, kind)| json!({"from": from, "to": task.id, "kind": kind}))
    });
    let edges = Vec::from_iter(edges.into_iter().chain(others));
    json!({"nodes": nodes, "edges": edges})
}

pub(super) fn table(
    snapshot: &Snapshot,
    tasks: &[(usize, Arc<Task>)],
    explainer: &Explainer<'_>,
) -> Table {
    let mut table = Table::new(&["phase", "task", "state", "after"]);
    for (number, task) in tasks {
        let phase = explainer.task(task).0;
        let dependencies = task.depends_on.iter().map(|id| label(snapshot, id));
        let others =
            other_edges(task).map(|(id, kind)| format!("{} ({kind})", label(snapshot, id)));
        let mut after = Vec::from_iter(dependencies.chain(others)).join(", ");
        if !after.is_empty() {
            after.insert_str(0, "<- ");
        }
        if let Some(when) = &task.when {
            after = format!("{after} when {}", output::fit(when.as_str(), 80))
                .trim_start()
                .to_owned();
        }
        table.row([
            number.to_string(),
            task.id.clone(),
            phase.as_str().to_owned(),
            after,
        ]);
        table.style(2, board::colour(phase));
    }
    table
}

/// The tasks that `task` waits for without depending on them, each with the field that says so.
fn other_edges(task: &Task) -> impl Iterator<Item = (&String, &'static str)> {
    let watched = task.after_failure.iter().map(|id| (id, "after_failure"));
    watched.chain(task.review_of.iter().map(|id| (id, "review")))
}

fn label(snapshot: &Snapshot, id: &str) -> String {
    match snapshot.named(id).len() {
        0 if snapshot.means_group(id) => format!("{id} (group)"),
        0 => format!("{id} (missing)"),
        1 => id.to_owned(),
        _ => format!("{id} (ambiguous)"),
    }
}

fn mermaid(snapshot: &Snapshot, tasks: &[(usize, Arc<Task>)], explainer: &Explainer<'_>) -> String {
    let mut lines = vec!["flowchart LR".to_owned()];
    // Nodes are named by number, so that Mermaid can't read a task's id as syntax.
    let mut nodes = HashMap::new();
    for (node, (_, task)) in tasks.iter().enumerate() {
        let phase = explainer.task(task).0.as_str();
        let when = task
            .when
            .as_ref()
            .map(|it| format!("<br>when {}", escape(it.as_str())));
        lines.push(format!(
            "    t{node}[\"{}{}<br>{phase}\"]:::{phase}",
            escape(&task.id),
            when.unwrap_or_default()
        ));
        if snapshot.dependency(&task.id).is_some() {
            nodes.insert(task.id.as_str(), format!("t{node}"));
        }
    }
    for (node, (_, task)) in tasks.iter().enumerate() {
        let dependencies = task.depends_on.iter().map(|id| (id, "-->".to_owned()));
        for (id, arrow) in
            dependencies.chain(other_edges(task).map(|(id, kind)| (id, format!("-. {kind} .->"))))
        {
            let outside = format!("x{}", nodes.len());
            let from = nodes.entry(id).or_insert_with(|| {
                lines.push(format!(
                    "    {outside}([\"{}\"])",
                    escape(&label(snapshot, id))
                ));
                outside
            });
            lines.push(format!("    {from} {arrow} t{node}"));
        }
    }
    for (class, fill) in [
        ("completed", "#c8e6c9"),
        ("assigned,reviewing", "#bbdefb"),
        ("skipped", "#eeeeee"),
        ("failed", "#ffcdd2"),
        ("held,stale", "#fff3c4"),
    ] {
        lines.push(format!("    classDef {class} fill:{fill},color:#000"));
    }
    lines.join("\n")
}

fn escape(text: &str) -> String {
    text.chars()
        .map(|c| {
            if c.is_alphanumeric() || " -_.()".contains(c) {
                c.to_string()
            } else {
                format!("#{};", c as u32)
            }
        })
        .collect()
}
