//! Adds a batch, or shows what adding it would do: its first prompts, its rows and its cost.

use std::fmt::Display;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use super::estimate::{self, Estimate};
use super::rows::{self, Counts, Options, Plan};
use super::{Problem, read};
use crate::contain;
use crate::format::document::Document;
use crate::format::each::RowTemplate;
use crate::format::each::source::{RowSource, SourceKind};
use crate::format::flow::Values;
use crate::format::table::Table;
use crate::format::task::Task;
use crate::format::usage::Money;
use crate::format::{fields, path, text};
use crate::queue::{Error, Queue};

const PREVIEWS: usize = 3;
const PREVIEW_BYTES: usize = 4_000;

pub(crate) struct Batch {
    pub(crate) table: Table,
    pub(crate) source: RowSource,
    /// Those of every row's task, with templates.
    pub(crate) fields: Document,
    pub(crate) group: String,
    pub(crate) options: Options,
    /// Rows that are piped in have no name to say whether they are the same source as last time.
    pub(crate) is_nameless: bool,
    /// The model to price the rows for.
    pub(crate) price_for: Option<String>,
    pub(crate) is_dry_run: bool,
}

pub(crate) struct Outcome {
    /// The figures, and for a dry run the first tasks. The fields are a stable API.
    pub(crate) summary: Value,
    pub(crate) previews: Vec<Preview>,
    /// What was or would be done, and its cost, in sentences.
    pub(crate) lines: Vec<String>,
    pub(crate) warnings: Vec<String>,
    pub(crate) problems: Vec<Problem>,
    costs: Vec<Money>,
}

#[derive(Serialize)]
pub(crate) struct Preview {
    /// Which row or document it is.
    pub(crate) heading: String,
    pub(crate) prompt: String,
}

/// Checks the fields before any file is read.
pub(crate) fn check(fields: &Document) -> Result<(), String> {
    if fields.get("input").or(fields.get("title")).is_none() {
        return Err(
            "say what to ask of each with --input, in which {{ NAME }} is a table's column"
                .to_owned(),
        );
    }
    match ["id", "group", "row"]
        .into_iter()
        .find(|key| fields.has_key(key))
    {
        Some(key) => Err(format!("--set can't change `{key}` with --each")),
        None => Ok(()),
    }
}

/// The group for a batch that is given none: its table's name.
pub(crate) fn usual_group(source: &RowSource) -> Option<String> {
    matches!(source.kind, SourceKind::Table { .. })
        .then(|| path::stem(&source.name).trim().to_owned())
}

pub(crate) async fn add(queue: &Queue, batch: Batch) -> Result<Outcome, Error> {
    let Batch {
        table,
        source,
        options,
        is_dry_run,
        ..
    } = &batch;
    let (group, is_dry_run) = (batch.group.trim(), *is_dry_run);
    let is_documents = matches!(source.kind, SourceKind::Documents(_));
    let in_source = |why: &dyn Display| match is_documents {
        true => Error::invalid(why.to_string()),
        false => Error::invalid(format!("{}: {why}", source.name)),
    };
    let fields = rows::template(batch.fields.clone(), group);
    let row_template = RowTemplate::new(table, source, &fields, &Values::new()).map_err(|why| match is_documents {
        true => Error::invalid(format!("{why}\nEach file is a document here, and its text is attached already. For rows, give --each one .csv, .tsv, .xlsx or .jsonl file.")),
        false => in_source(&why),
    })?;
    let plan = contain::aside(|| rows::plan(queue, group, &row_template, *options));
    let plan = plan.map_err(|why| in_source(&why))?;
    if batch.is_nameless && plan.counts.dropped > 0 && !options.replace {
        return Err(Error::invalid(format!(
            "{group} has {} that these lack; give `append` to keep them, or `replace` to drop them",
            text::count(plan.counts.dropped, "row")
        )));
    }
    let model = batch.price_for.as_deref();
    let estimate = estimate::of(queue, &plan, model).await?;

    let noun = if is_documents { "document" } else { "row" };
    let past_limit = table
        .rows
        .len()
        .saturating_sub(options.limit.unwrap_or(usize::MAX));
    let of_table = table
        .warnings
        .iter()
        .map(|warning| format!("{}: {warning}", source.name));
    let mut made = Outcome {
        summary: json!({"group": group, "columns": table.columns, "rows": table.rows.len()}),
        previews: Vec::new(),
        lines: vec![outcome(group, plan.counts, noun, past_limit, is_dry_run)],
        warnings: of_table
            .chain(warnings(&plan, &estimate, group, noun))
            .collect(),
        problems: Vec::new(),
        costs: Vec::new(),
    };
    for figures in [json!(plan.counts), json!(estimate)] {
        for (key, value) in figures.as_object().into_iter().flatten() {
            made.summary[key] = value.clone();
        }
    }
    made.lines.extend(plan.strangers.first().map(|first| {
        let others = text::count(plan.strangers.len(), noun);
        format!(
            "The group keeps {others} from other sources, such as {first}; --replace drops those."
        )
    }));
    made.cost(estimate);

    if is_dry_run {
        made.preview(queue, &plan, table).await?;
        if plan.counts.added + plan.counts.returned + plan.counts.dropped > 0 {
            made.foresee(queue, group, &plan, model).await;
        }
        made.stale(queue, model).await;
        return Ok(made.with_total());
    }
    let after = |done: &str, error: Error| Error::new(error.kind(), format!("{done}: {error}"));
    made.problems = (plan.publish(queue).await).map_err(|error| {
        after(
            "not every row was added; the same command adds the rest",
            error,
        )
    })?;
    let followed = (rows::follow(queue, group).await).map_err(|error| {
        after(
            &format!("the rows of {group} were added, but not yet passed on"),
            error,
        )
    })?;
    for pass in followed {
        let counts = pass.counts;
        if counts.added + counts.returned + counts.dropped > 0 {
            let pass_of = format!("{}, a later pass", pass.group);
            made.lines.push(outcome(&pass_of, counts, noun, 0, false));
            made.cost(pass.estimate);
        }
        made.warnings.extend(lost(&pass.lost_corrections));
    }
    made.stale(queue, model).await;
    Ok(made.with_total())
}

impl Outcome {
    /// Says what the last line's work costs, if that can be told.
    fn cost(&mut self, estimate: Estimate) {
        if let Some(line) = estimate.describe() {
            self.lines.push(line);
            self.costs.push(estimate.usd);
        }
    }

    fn with_total(mut self) -> Self {
        if self.costs.len() > 1 {
            let total = Money(self.costs.iter().map(|usd| usd.0).sum());
            self.lines.push(format!("In all, about {total}."));
        }
        self
    }

    /// Says which tasks are stale, and what it costs to run them again.
    async fn stale(&mut self, queue: &Queue, model: Option<&str>) {
        let snapshot = queue.snapshot();
        let stale = snapshot
            .loaded()
            .filter(|task| task.is_outdated() && !task.is_dropped());
        let stale = Vec::from_iter(stale.cloned());
        if !stale.is_empty() {
            let lead = "Stale until you run `gitcrew retry --state stale`";
            self.lines.push(format!("{lead}: {}", ids(&stale)));
            let estimate = estimate::of_tasks(queue, &snapshot, &stale, model).await;
            self.cost(estimate.unwrap_or_default());
        }
    }

    /// Says what `plan` would lead to in later passes and summaries, and what that costs.
    async fn foresee(&mut self, queue: &Queue, group: &str, plan: &Plan<'_>, model: Option<&str>) {
        let (snapshot, counts) = (queue.snapshot(), plan.counts);
        let mut groups = rows::later_passes(queue, group);
        for pass in &groups {
            self.lines
                .push(format!("The later pass {pass} would follow."));
            let more = counts.added.saturating_sub(counts.skipped);
            let estimate = estimate::of_more(queue, pass, more, model).await;
            self.cost(estimate.unwrap_or_default());
            self.warnings
                .extend(lost(&plan.corrections_at_risk(queue, pass)));
        }
        groups.insert(group.to_owned());
        let is_affected = |it: &&Arc<Task>| it.depends_on.iter().any(|name| groups.contains(name));
        let summaries = Vec::from_iter(snapshot.summaries().filter(is_affected).cloned());
        if !summaries.is_empty() {
            let lead = "These would turn stale, and are paid for again if you retry them";
            self.lines.push(format!("{lead}: {}", ids(&summaries)));
            let staying = counts.present + counts.redone + plan.strangers.len();
            let growth = (staying + counts.added + counts.returned) as f64
                / (staying + counts.dropped).max(1) as f64;
            let estimate = estimate::of_grown(queue, &summaries, growth, model).await;
            self.cost(estimate.unwrap_or_default());
        }
    }

    /// Adds the first tasks. A later pass's prompt is filled in where its row has an answer.
    async fn preview(
        &mut self,
        queue: &Queue,
        plan: &Plan<'_>,
        table: &Table,
    ) -> Result<(), Error> {
        let (snapshot, mut tasks) = (queue.snapshot(), Vec::new());
        for (index, mut document) in plan.preview(PREVIEWS)? {
            if let Ok(task) = Task::parse("tasks/row.json", &document.to_bytes()) {
                document = read::shown(queue, &snapshot, Arc::new(task))
                    .await
                    .document
                    .clone();
            }
            let row = &table.rows[index];
            let heading = match &row.attachment {
                Some(file) => format!(
                    "{} ({} bytes, attached)",
                    row.cell(0).text(),
                    file.bytes.len()
                ),
                None => format!("row {}", row.number),
            };
            let texts = ["title", "input"]
                .into_iter()
                .filter_map(|key| document.get(key));
            let prompt = Vec::from_iter(texts.map(fields::text_or_json)).join("\n\n");
            let prompt = text::abridge(&prompt, PREVIEW_BYTES);
            self.previews.push(Preview { heading, prompt });
            tasks.push(document);
        }
        self.summary["tasks"] = json!(tasks);
        Ok(())
    }
}

fn outcome(group: &str, counts: Counts, noun: &str, past_limit: usize, is_dry: bool) -> String {
    let verb = if is_dry { "Would add" } else { "Added" };
    let mut line = format!(
        "{verb} {} to the group {group}",
        text::count(counts.added, noun)
    );
    let others = [
        (counts.redone, "started over"),
        (counts.returned, "back again"),
        (counts.corrected, "with the answer that you corrected"),
        (counts.skipped, "skipped, as before"),
        (counts.present, "already there"),
        (counts.dropped, "no longer in the source, and dropped"),
        (past_limit, "past --limit"),
    ];
    for (count, what) in others.into_iter().filter(|(count, _)| *count > 0) {
        line += &format!("; {count} {what}");
    }
    line + "."
}

fn ids(tasks: &[Arc<Task>]) -> String {
    let ids = Vec::from_iter(tasks.iter().map(|task| task.id.as_str()));
    text::abridge(&ids.join(", "), 200)
}

fn lost(corrected: &[String]) -> Option<String> {
    (!corrected.is_empty()).then(|| {
        format!(
            "you had corrected or skipped these dropped rows, so check any row that takes their place: {}; `gitcrew show ID` still has any answer of yours",
            text::abridge(&corrected.join(", "), 1_000)
        )
    })
}

fn warnings(plan: &Plan<'_>, estimate: &Estimate, group: &str, noun: &str) -> Vec<String> {
    let mut warnings = Vec::from_iter(lost(&plan.lost_corrections));
    if let Some(budget) = &estimate.over_budget {
        let guess = if estimate.price_is_guessed {
            "at that guess, "
        } else {
            ""
        };
        warnings.push(format!(
            "{guess}today's budget won't cover it, so some would wait for a later day; `gitcrew budget --day USD` raises it. {budget}"
        ));
    }
    if plan.counts.outdated > 0 {
        warnings.push(format!(
            "the group has {} with another template, schema or type, left as they are; --redo starts them over",
            text::count(plan.counts.outdated, noun)
        ));
    }
    if !plan.unlike.is_empty() {
        warnings.push(format!(
            "what was already there keeps its own `{}`; `gitcrew edit --group {group}` changes that",
            Vec::from_iter(plan.unlike.iter().cloned()).join("`, `")
        ));
    }
    warnings
}
