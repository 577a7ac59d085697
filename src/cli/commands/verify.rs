//! `gitcrew verify`

use std::process::ExitCode;

use anyhow::Result;

use super::log;
use crate::cli::context::Context;
use crate::cli::output;
use crate::format::text::{self, count};
use crate::history::audit::Kind;

const HAND_CHANGES_SHOWN: usize = 20;

#[derive(clap::Args)]
#[command(after_help = "\
Fetches the whole history and looks for a second owner, a result from a non-owner, a start before a
dependency and a lost task. Exits with 1 if it finds any. What people and other tools changed is
listed, and is no violation.

Examples:
  gitcrew verify
  gitcrew verify --json | jq .violations")]
pub(in crate::cli) struct Args {}

pub(super) async fn run(context: &Context) -> Result<ExitCode> {
    let mut verdict = context.open().await?.verify().await?;
    let exit = ExitCode::from(u8::from(!verdict.ok));
    if context.json {
        output::json(&verdict);
        return Ok(exit);
    }
    let by_hand = verdict.by_hand.len();
    if by_hand > 0 {
        let earlier = by_hand.saturating_sub(HAND_CHANGES_SHOWN);
        let cut = if earlier > 0 {
            format!(" (the last {HAND_CHANGES_SHOWN}; --json has all)")
        } else {
            String::new()
        };
        output::print(&format!("Changed by hand or by other tools{cut}:"));
        log::print(verdict.by_hand.drain(earlier..));
        output::print("");
    }
    for violation in &verdict.violations {
        let kind = match violation.kind {
            Kind::SecondOwner => "second owner",
            Kind::ResultFromNonOwner => "result from a non-owner",
            Kind::EarlyStart => "early start",
            Kind::LostTask => "lost task",
        };
        let what = text::one_line(&format!("{}: {}", violation.task, violation.message));
        output::print(&format!(
            "{} {}: {what}",
            violation.commit.short(),
            console::style(kind).red()
        ));
    }
    output::print(&format!(
        "{}, {}, {}, {} by hand: {}",
        count(verdict.commits, "commit"),
        count(verdict.claims, "claim"),
        count(verdict.results, "result"),
        count(by_hand, "change"),
        if verdict.ok {
            "no violations".to_owned()
        } else {
            count(verdict.violations.len(), "violation")
        },
    ));
    Ok(exit)
}
