//! `gitcrew add`

mod each;
mod selection;
mod source;

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use serde_json::value::RawValue;

use super::options::{self, Fields};
use crate::backlog;
use crate::cli::context::{self, Context};
use crate::cli::{output, usage};
use crate::format::document::{self, Document};
use crate::format::task::Task;
use crate::format::task_file::TaskFile;
use crate::format::{code, limits, path, text};
use crate::ops::add::{Added, NewTasks};
use crate::ops::{self, Author, view};
use crate::queue::{Error, Queue};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gitcrew add \"Find three trade routes\" --type search --id routes --output results/routes.json
  gitcrew add \"Draft an agreement\" --type summarize --after routes --priority high
  gitcrew add \"Charge the card\" --type pay --set max_retries=0
  gitcrew add \"Fix the login redirect\" --type code --code --check tests --review review
  gitcrew add --file tasks.jsonl --group night
  gitcrew add --each reviews.csv --group reviews --type chat --schema mood.json \\
    --input \"What is the mood of this review? {{ review }}\" --limit 5
  gitcrew add --each contracts --group terms --type chat --split --input \"When does it end?\"
  gitcrew add --each-of terms --group urgent --type chat --input \"Is this before 2030? {{ result }}\"
  gitcrew add \"Sum these up\" --type chat --after urgent")]
pub(in crate::cli) struct Args {
    /// What the task is called, and what to do unless --input says more
    #[arg(required_unless_present_any = ["file", "rows", "input"], conflicts_with = "file")]
    title: Option<String>,
    /// The task's id [default: the title's first words and a random ending]
    #[arg(long, conflicts_with_all = ["file", "rows"])]
    id: Option<String>,
    /// A JSON object, an array or JSON Lines, or - for stdin. Other flags apply to each task
    #[arg(long, value_name = "FILE", conflicts_with = "rows")]
    file: Option<PathBuf>,
    /// A name for a batch, to look at or steer as one
    #[arg(long)]
    group: Option<String>,
    #[command(flatten)]
    shared: Shared,
    #[command(flatten)]
    costing: Costing,
    #[command(flatten)]
    rows: each::Args,
}

#[derive(clap::Args)]
struct Costing {
    /// Show the cost and a batch's first prompts, and add nothing
    #[arg(long)]
    dry_run: bool,
    /// The model to give the cost for; workers choose their own [default: the one used last]
    #[arg(long, value_name = "PROVIDER/NAME")]
    price_for: Option<String>,
}

/// The flags that set a field of every new task, here and in `import`.
#[derive(clap::Args)]
pub(super) struct Shared {
    /// A JSON Schema that the result must fit
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// Ask in parts about input that exceeds the model's context, and combine the answers
    #[arg(long)]
    split: bool,
    #[command(flatten)]
    fields: Fields,
}

impl Shared {
    pub(super) fn into_entries(self) -> Result<Vec<(String, Box<RawValue>)>> {
        let mut entries = self.fields.into_entries()?;
        if let Some(file) = &self.schema {
            entries.push(("schema".to_owned(), read_schema(file)?));
        }
        entries.extend(
            self.split
                .then(|| ("split".to_owned(), document::raw(&true))),
        );
        Ok(entries)
    }
}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    let entries = args.shared.into_entries()?;
    if args.rows.is_given() {
        let mut fields = Document::default();
        args.title
            .iter()
            .for_each(|title| fields.set("title", title));
        entries
            .into_iter()
            .for_each(|(key, value)| code::set_field(&mut fields, &key, value));
        return each::run(args.rows, args.costing, fields, args.group, context).await;
    }
    let mut tasks = match &args.file {
        Some(file) => {
            let mut batch = read_tasks(file)?;
            // A `.json` file with a single task gives the task its default id, as it would under `tasks/`.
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
            let mut task = Document::default();
            args.id.iter().for_each(|id| task.set("id", id));
            if let Some(title) = args.title.filter(|title| !title.trim().is_empty()) {
                task.set("title", &title);
            }
            vec![task]
        }
    };
    for task in &mut tasks {
        entries
            .iter()
            .for_each(|(key, value)| code::set_field(task, key, value.clone()));
        args.group.iter().for_each(|group| task.set("group", group));
    }

    let new = NewTasks::new(tasks, Author::Person).map_err(|why| match &args.file {
        Some(_) => Error::invalid(why.to_string()).into(),
        None => usage(format!(
            "{why}, as in `gitcrew add \"Name three rivers\" --type chat`"
        )),
    })?;
    let queue = context.open().await?;
    match (args.costing.dry_run, args.costing.price_for.as_deref()) {
        (true, model) => return rehearse(&queue, new, model, context).await,
        (false, Some(_)) => return Err(usage("--price-for needs --dry-run or --each")),
        (false, None) => {}
    }
    let Added {
        tasks: added,
        reused_ids,
        problems,
    } = ops::add::add(&queue, new).await?;
    match (context.json, args.file.is_some()) {
        (true, true) => output::json(&view::tasks(&queue, &added)),
        (true, false) => output::json(&view::tasks(&queue, &added).first()),
        (false, _) => added
            .iter()
            .for_each(|task| output::print(&text::inert(&task.id))),
    }
    if let [id, others @ ..] = &reused_ids[..] {
        let more = match others.len() {
            0 => String::new(),
            more => format!(", and so for {more} more"),
        };
        tracing::warn!("an archived task has the id {id}; from now on it means the new one{more}");
    }
    options::warn_about(&problems);
    Ok(())
}

async fn rehearse(
    queue: &Queue,
    new: NewTasks,
    model: Option<&str>,
    context: &Context,
) -> Result<()> {
    let (tasks, estimate) = ops::add::rehearse(queue, new, model).await?;
    if context.json {
        output::json(&estimate);
    } else {
        output::print(&format!("Would add {}.", text::count(tasks.len(), "task")));
        output::print(&text::one_line(&estimate.describe().unwrap_or_default()));
    }
    Ok(())
}

/// Reads the file of `--file`. If it is another tool's backlog, the error points to `import`.
fn read_tasks(file: &Path) -> Result<TaskFile> {
    let name = file.display().to_string();
    let import = format!("`gitcrew import {}`", output::shell_word(&name));
    if file.is_dir() {
        bail!("{name} is a folder; for another tool's backlog, use {import}");
    }
    let bytes = context::read(file, limits::BATCH_BYTES)?;
    let batch = TaskFile::parse(&bytes);
    // Only a file that doesn't look like ours is read a second time.
    let first = batch.as_ref().ok().and_then(|batch| batch.tasks.first());
    let is_fit = |task: &Document| {
        !["dependencies", "userStories"]
            .iter()
            .any(|key| task.has_key(key))
            && Task::parse("tasks/new.json", &task.to_bytes()).is_ok()
    };
    let is_usable = first.is_some_and(is_fit);
    let is_suspect =
        batch.is_err() || first.is_some_and(|task| !is_usable || task.has_key("number"));
    match is_suspect.then(|| backlog::recognise(&bytes)).flatten() {
        Some(_) if is_usable => {
            tracing::warn!("{name} looks like GitHub issues; {import} keeps their text and state")
        }
        Some(format) => bail!(
            "{name} is a backlog ({}), not gitcrew's own tasks; use {import}",
            format.name()
        ),
        None => {}
    }
    batch.map_err(|flaw| match path::has_extension(&name, "md") {
        true => anyhow!("{name} is Markdown, and --file takes JSON; {import} reads a checklist"),
        false => Error::invalid(format!("{name}, {flaw}")).into(),
    })
}

fn read_schema(file: &Path) -> Result<Box<RawValue>> {
    let bytes = context::read(file, limits::TASK_BYTES)?;
    ops::add::schema(&bytes).map_err(|why| anyhow!("{}, {why}", file.display()))
}
