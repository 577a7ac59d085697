//! `gitcrew add`

use std::path::PathBuf;

use anyhow::{Result, anyhow};

use super::options::{self, Fields};
use crate::cli::context::{self, Context};
use crate::cli::{output, usage, view};
use crate::model::batch::Batch;
use crate::model::document::Document;
use crate::model::{limits, text};
use crate::rules::Operation;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gitcrew add \"Find three trade routes\" --type search --id routes --output results/routes.json
  gitcrew add \"Draft an agreement\" --type summarize --after routes --priority high
  gitcrew add \"Charge the card\" --type pay --set max_retries=0
  gitcrew add --file tasks.jsonl --group night")]
pub(in crate::cli) struct Args {
    /// What the task is called, and what to do unless --input says more
    #[arg(required_unless_present = "file", conflicts_with = "file")]
    title: Option<String>,
    /// The task's id [default: the title's first words and a random ending]
    #[arg(long, conflicts_with = "file")]
    id: Option<String>,
    /// A JSON object, an array or JSON Lines, or - for stdin. Other flags apply to each task
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// A name for a batch, to look at or steer as one
    #[arg(long)]
    group: Option<String>,
    #[command(flatten)]
    fields: Fields,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    let entries = args.fields.into_entries()?;
    let mut tasks = match &args.file {
        Some(file) => {
            let mut batch = Batch::parse(&context::read(file, limits::BATCH_BYTES)?)
                .map_err(|flaw| anyhow!("{}, {flaw}", file.display()))?;
            // As under tasks/, a file that is one task lends it its name.
            let stem = file.file_stem().filter(|_| {
                batch.is_single
                    && file
                        .extension()
                        .is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
            });
            if let Some((task, stem)) = batch
                .tasks
                .first_mut()
                .filter(|task| task.get("id").is_none())
                .zip(stem)
            {
                task.set_first("id", &stem.to_string_lossy());
            }
            batch.tasks
        }
        None => {
            if !entries
                .iter()
                .any(|(key, _)| key == "type" || key == "agent")
            {
                return Err(usage(
                    "say which capability the task needs, as in --type search",
                ));
            }
            if args
                .title
                .as_deref()
                .is_some_and(|title| title.trim().is_empty())
                && !entries.iter().any(|(key, _)| key == "input")
            {
                return Err(usage(
                    "the task asks for nothing: give it a title or --input",
                ));
            }
            let mut task = Document::default();
            args.id.iter().for_each(|id| task.set("id", id));
            task.set("title", &args.title);
            vec![task]
        }
    };
    for task in &mut tasks {
        entries
            .iter()
            .for_each(|(key, value)| task.set_raw(key, value.clone()));
        args.group.iter().for_each(|group| task.set("group", group));
    }

    let queue = context.open().await?;
    let added = queue
        .submit(Operation::Add {
            tasks,
            by: queue.user().await,
        })
        .await?
        .tasks;
    match (context.json, args.file.is_some()) {
        (true, true) => output::json(&view::tasks(&queue, &added)),
        (true, false) => output::json(&view::tasks(&queue, &added).first()),
        (false, _) => added
            .iter()
            .for_each(|task| output::print(&text::inert(&task.id))),
    }
    let snapshot = queue.snapshot();
    let mut reused = added
        .iter()
        .filter(|task| !snapshot.archived(&task.id).is_empty());
    if let Some(task) = reused.next() {
        let more = match reused.count() {
            0 => String::new(),
            more => format!(", and so for {more} more"),
        };
        tracing::warn!(
            "an archived task has the id {}; from now on it means the new one{more}",
            task.id
        );
    }
    options::warn_about(&queue, &added);
    Ok(())
}
