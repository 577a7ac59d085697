//! `gitcrew memory search` and `rebuild`

use anyhow::Result;
use serde_json::json;

use crate::cli::context::Context;
use crate::cli::output::{self, Table};
use crate::format::text;
use crate::ops;
use crate::search::Kind;

#[derive(clap::Args)]
#[command(after_help = "\
Lists what holds all the words, newest first. Letter case doesn't matter, and no character is an
operator. The first search on a machine fetches and indexes the whole history.

Examples:
  gitcrew memory search 选题
  gitcrew memory search rate limit --kind error
  gitcrew memory search -- --force")]
pub(super) struct Args {
    /// The words to find
    #[arg(required = true)]
    text: Vec<String>,
    /// Only this kind: task, result, error, note or event
    #[arg(long, value_parser = Kind::parse)]
    kind: Option<Kind>,
    /// How many to show
    #[arg(short = 'n', long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    limit: u32,
}

#[derive(clap::Args)]
pub(super) struct Rebuild {}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    let queue = context.open().await?;
    let hits = ops::memory::search(&queue, &args.text.join(" "), args.kind, args.limit).await?;
    if context.json {
        output::json(&hits);
        return Ok(());
    }
    if hits.is_empty() {
        output::note("nothing in the history holds all of those words");
        return Ok(());
    }
    if hits.iter().any(|hit| hit.is_loose) {
        output::note("nothing holds that with its punctuation; these hold it without");
    }
    let zone = jiff::tz::TimeZone::system();
    let mut table = Table::new(&["commit", "time", "kind", "task", "by", "text"]);
    for hit in hits {
        let time = hit.time.to_zoned_datetime(zone.clone());
        table.row([
            hit.commit.short().to_owned(),
            time.strftime("%F %R").to_string(),
            hit.kind.as_str().to_owned(),
            hit.task.unwrap_or_default(),
            output::fit(&hit.by.unwrap_or_default(), 24),
            hit.snippet,
        ]);
    }
    table.print();
    Ok(())
}

pub(super) async fn rebuild(context: &Context) -> Result<()> {
    let queue = context.open().await?;
    let count = ops::memory::rebuild(&queue).await?;
    if context.json {
        output::json(&json!({"episodes": count}));
    } else {
        let count = text::count(count as usize, "episode");
        output::print(&format!("indexed {count}"));
    }
    Ok(())
}
