//! How a command's error is printed, and which exit status it gives.

use std::process::ExitCode;

use serde_json::json;

use super::{Usage, logging, output};
use crate::ops::{Cause, Refusal};
use crate::queue::{Error, ErrorKind};

pub(super) fn report(error: &anyhow::Error, as_json: bool) -> ExitCode {
    let message = format!("{error:#}");
    if as_json {
        print_json(kind(error), &message);
    } else {
        let label = console::style("error:").red().bold().for_stderr();
        output::note(&format!("{label} {}", logging::clean(&message)));
    }
    let cause = error.downcast_ref::<Error>().and_then(|it| it.cause);
    let is_usage = error.is::<Usage>() || cause == Some(Cause::BadRequest);
    ExitCode::from(if is_usage { 2 } else { 1 })
}

/// The line of `--json-errors` for a wait that ended before its tasks had completed.
pub(super) fn print_unfinished(timed_out: bool, message: &str) {
    let kind = if timed_out {
        "timeout"
    } else {
        "not_completed"
    };
    print_json(kind, message);
}

fn print_json(kind: &str, message: &str) {
    output::note(&json!({"error": logging::clean(message), "kind": kind}).to_string());
}

/// These names are a stable API.
fn kind(error: &anyhow::Error) -> &'static str {
    let refused = error.downcast_ref::<Refusal>().cloned().map(Error::from);
    let Some(error) = error.downcast_ref::<Error>().or(refused.as_ref()) else {
        return if error.is::<Usage>() {
            "invalid"
        } else {
            "other"
        };
    };
    match (error.kind(), error.cause) {
        (ErrorKind::Invalid, Some(Cause::NotFound)) => "not_found",
        (ErrorKind::Invalid, Some(Cause::IdTaken)) => "id_taken",
        (ErrorKind::Invalid, _) => "invalid",
        (ErrorKind::NoQueue, _) => "no_queue",
        (ErrorKind::Remote, _) => "remote",
        (ErrorKind::Unconfirmed, _) => "unconfirmed",
        (ErrorKind::Local, _) => "other",
    }
}
