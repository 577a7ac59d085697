//! `gitcrew report`

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::code;
use crate::cli::context::Context;
use crate::cli::output::{self, Table};
use crate::cli::{spending, usage};
use crate::format::text;
use crate::format::usage::Usage;
use crate::ops::read;
use crate::ops::report::{self, Item, Report, Request, Section};

/// How many tasks of a section fit on the screen.
const SHOWN: usize = 12;

#[derive(clap::Args)]
#[command(after_help = "\
What needs you, awaits review, has failed or hasn't finished is always listed. It first looks for
work that a pull request has merged, and records that in the queue.

Examples:
  gitcrew report
  gitcrew report --group night --markdown > night.md
  gitcrew report --since 12h --json")]
pub(in crate::cli) struct Args {
    /// Leave out what ended well before this, as in 12h, 18:00 or 2027-01-02 [default: 24h, or all of a group]
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only the tasks of this group
    #[arg(long)]
    group: Option<String>,
    /// Print Markdown, with every task
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    #[command(flatten)]
    settings: code::Settings,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    let now = Timestamp::now();
    let request = Request::new(args.since.as_deref(), args.group, now)
        .map_err(|why| usage(format!("--since: {why}")))?;
    let queue = context.open().await?;
    args.settings.caught_up(&queue).await?;
    let report = report::report(&read::current(&queue), request, now)?;
    match (context.json, args.markdown) {
        (true, _) => output::json(&report),
        (_, true) => output::print(&markdown(&report).join("\n")),
        _ => output::print(&screen(&report).join("\n")),
    }
    Ok(())
}

fn sections(report: &Report) -> impl Iterator<Item = (Section, &[Item])> {
    report
        .tasks
        .chunk_by(|a, b| a.section == b.section)
        .map(|items| (items[0].section, items))
}

fn headline(report: &Report) -> String {
    let group = report
        .group
        .as_deref()
        .map(|group| format!(" in {}", text::one_line(group)));
    let since = report.since.map(|time| {
        format!(
            " since {}",
            time.to_zoned_datetime(TimeZone::system()).strftime("%F %R")
        )
    });
    let cost = cost(&report.cost.usage).map(|cost| format!(", for {cost}"));
    let [group, since, cost] = [group, since, cost].map(Option::unwrap_or_default);
    let unreported = match report.unreported_attempts {
        0 => String::new(),
        count => format!(
            ", without {} that never reported (see gitcrew usage)",
            text::count(count, "attempt")
        ),
    };
    format!(
        "{}{group}{since}{cost}{unreported}",
        text::count(report.tasks.len(), "task")
    )
}

fn cost(usage: &Usage) -> Option<String> {
    let tokens = usage.input_tokens + usage.output_tokens;
    let known = spending::cost(usage).or((tokens > 0).then(|| format!("{tokens} tokens")));
    let parts = Vec::from_iter(known.into_iter().chain(spending::estimate(usage)));
    (!parts.is_empty()).then(|| parts.join(" and "))
}

/// What is known of a task's work, a few words each.
fn facts(item: &Item) -> [String; 5] {
    let review = item.review.as_ref().map(|it| {
        let (by, verdict) = (
            it.by.as_deref().unwrap_or("its reviewer"),
            if it.approve { "passed" } else { "turned down" },
        );
        let mut round = if it.round > 1 {
            format!(" in round {}", it.round)
        } else {
            String::new()
        };
        if it.earlier_rejections > 0 {
            let earlier = text::count(it.earlier_rejections as usize, "earlier rejection");
            round += &format!(" after {earlier}");
        }
        let overruled = it
            .overruled_by
            .as_ref()
            .map(|person| format!(", then approved by {person}"));
        format!("{verdict} by {by}{round}{}", overruled.unwrap_or_default())
    });
    [
        item.merged_into.as_ref().map(|into| format!("into {into}")),
        item.stat.map(|stat| stat.to_string()),
        item.passed_check
            .as_ref()
            .map(|check| format!("{check} passed")),
        review,
        cost(&item.cost.usage),
    ]
    .map(Option::unwrap_or_default)
}

/// What needs a line of its own. The hook's is apart, since it may be a link.
fn remarks(item: &Item) -> impl Iterator<Item = String> {
    let notes = item
        .review
        .as_ref()
        .filter(|_| item.section == Section::AwaitsReview)
        .and_then(|it| it.notes.as_ref());
    let answer = item.answer.as_ref().map(|it| format!("its answer: {it}"));
    [
        item.why.clone(),
        answer,
        notes.map(|it| format!("its reviewer: {it}")),
    ]
    .into_iter()
    .flatten()
}

fn screen(report: &Report) -> Vec<String> {
    let mut lines = vec![headline(report)];
    for (section, items) in sections(report) {
        let (shown, mut table) = (&items[..items.len().min(SHOWN)], Table::new(&[""; 7]));
        for item in shown {
            table.row(
                [item.id.clone(), output::fit(&item.title, 36)]
                    .into_iter()
                    .chain(facts(item)),
            );
        }
        lines.extend([
            String::new(),
            console::style(format!("{} ({})", section.heading(), items.len()))
                .bold()
                .to_string(),
        ]);
        for (item, row) in shown.iter().zip(table.lines().into_iter().skip(1)) {
            lines.push(format!("  {row}"));
            let hook = item.hook.clone().filter(|_| section != Section::Merged);
            lines.extend(
                remarks(item)
                    .chain(hook)
                    .map(|remark| format!("      {remark}")),
            );
        }
        if items.len() > SHOWN {
            lines.push(format!(
                "  and {} more; --markdown and --json have them all",
                items.len() - SHOWN
            ));
        }
    }
    lines
}

fn markdown(report: &Report) -> Vec<String> {
    let mut lines = vec![format!("# {}", escape(&headline(report)))];
    for (section, items) in sections(report) {
        lines.extend([
            String::new(),
            format!("## {} ({})", section.heading(), items.len()),
            String::new(),
        ]);
        for item in items {
            let facts = String::from_iter(
                facts(item)
                    .iter()
                    .filter(|it| !it.is_empty())
                    .map(|it| format!(" · {}", escape(it))),
            );
            lines.push(format!(
                "- **{}** {}{facts}",
                escape(&item.id),
                escape(&item.title)
            ));
            let is_link = |it: &str| {
                (it.starts_with("https://") || it.starts_with("http://"))
                    && !it.contains([' ', '<', '>'])
            };
            let hook = item.hook.as_deref().map(|it| {
                if is_link(it) {
                    format!("<{it}>")
                } else {
                    escape(it)
                }
            });
            lines.extend(
                remarks(item)
                    .map(|it| escape(&it))
                    .chain(hook)
                    .map(|remark| format!("  - {remark}")),
            );
        }
    }
    lines
}

/// `said` as one line of Markdown that shows as it is, and mentions nobody.
fn escape(said: &str) -> String {
    let mut escaped = String::new();
    for c in text::one_line(said).chars() {
        let starts_block = escaped.chars().all(|it| it.is_ascii_digit()) && "-+.)=".contains(c);
        escaped.extend(("\\`*_[]<>#|~&!$".contains(c) || starts_block).then_some('\\'));
        escaped.push(c);
        escaped.extend((c == '@').then_some('\u{200b}'));
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markdown_shows_text_as_it_is() {
        assert_eq!(
            escape("1. ![a](b) <i>\n@all"),
            "1\\. \\!\\[a\\](b) \\<i\\> @\u{200b}all"
        );
    }
}
