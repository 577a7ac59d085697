//! What a coding agent has said so far, in terms that are the same for all of them.

use std::path::Path;

use jiff::Timestamp;
use serde_json::Value;

use crate::format::transcript::{Entry, Kind};
use crate::format::usage::{Money, Tokens};
use crate::rules::policy::route::Cure;

/// Prefixes of providers' HTTP 400 messages that are about the account. Only the prefix is matched, since the
/// rest may quote the request.
const ACCOUNT: [(&str, Cure); 5] = [
    ("Your credit balance is too low", Cure::Payment),
    ("You have reached your specified", Cure::Payment),
    ("API key not valid", Cure::Settings),
    ("API key expired", Cure::Settings),
    ("User location is not supported", Cure::Settings),
];

/// Reads one run's output, with no I/O of its own.
pub(super) trait Reader: Send {
    /// Says what the program reads first. Most programs read the prompt, and no more.
    fn begin(&mut self, opening: &Opening<'_>, report: &mut Report) {
        report.input.push(opening.prompt.to_owned());
        report.is_input_whole = true;
    }
    fn line(&mut self, line: &str, report: &mut Report);

    /// A new line of a file in the preset's `logs`.
    fn log(&mut self, _file: &Path, _line: &str, _report: &mut Report) {}

    /// How the run went, if the program said so.
    fn end(&mut self, exit: &Exit<'_>, report: &mut Report) -> Option<Ending>;
}

pub(super) struct Opening<'a> {
    pub(super) prompt: &'a str,
    /// The working directory, as the program sees it.
    pub(super) folder: &'a str,
    /// The operator's choice of model, unless the program's arguments or variables have named it.
    pub(super) model: Option<&'a str>,
    pub(super) is_sandboxed: bool,
}

pub(super) struct Exit<'a> {
    /// `None` if the program was killed.
    pub(super) code: Option<i32>,
    pub(super) stderr: &'a str,
    pub(super) now: Timestamp,
}

#[derive(Debug, Default)]
pub(super) struct Report {
    /// Transcript entries that haven't been passed on to the attempt yet.
    pub(super) entries: Vec<Entry>,
    /// The run's totals, which only grow.
    pub(super) tokens: Tokens,
    pub(super) usd: Money,
    /// The program got far enough to have called a model.
    pub(super) has_started: bool,
    /// A model has answered.
    pub(super) has_replied: bool,
    /// The totals cover every call that the program made.
    pub(super) is_whole: bool,
    /// The program won't exit by itself: it has answered, or would wait for ever for a service that is down.
    pub(super) is_over: bool,
    /// What is yet to be written to the program's stdin, which is closed once the input is whole.
    pub(super) input: Vec<String>,
    pub(super) is_input_whole: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Answer(String),
    Failed(String),
    /// The fault is the worker's, so the worker pauses, until the given time if there is one.
    Paused(String, Option<Timestamp>),
    /// The service refuses the account or the model, which only a person can change.
    Denied(String, Cure),
    /// The program gave up before its first call, and the fault may be the worker's or the task's.
    Refused(String),
    OverBudget,
}

impl Report {
    pub(super) fn say(&mut self, kind: Kind, text: &str) {
        if !text.trim().is_empty() {
            self.has_replied |= matches!(kind, Kind::Said | Kind::Thought);
            self.entries.push(Entry::new(kind, text));
        }
    }

    pub(super) fn call(&mut self, tool: &str, arguments: &Value) {
        self.has_replied = true;
        self.entries
            .push(Entry::of_tool(Kind::Call, tool, arguments.to_string()));
    }

    pub(super) fn outcome(&mut self, tool: &str, failed: bool, text: &str) {
        let kind = if failed { Kind::Error } else { Kind::Result };
        self.entries.push(Entry::of_tool(kind, tool, text));
    }

    /// Raises each token count to that in `total`. When two sources count the same calls, the
    /// higher count wins.
    pub(super) fn reach(&mut self, total: Tokens) {
        self.tokens = each(self.tokens, total, u64::max);
    }

    pub(super) fn add(&mut self, tokens: Tokens, cost: &Value) {
        self.tokens = sum([self.tokens, tokens]);
        self.usd.0 = self.usd.0.saturating_add(dollars(cost).0);
    }

    pub(super) fn has_tokens(&self) -> bool {
        self.tokens != Tokens::default()
    }

    /// Whether the totals of a finished run are complete. Every reply uses tokens, so a reply with none
    /// counted means that they aren't.
    pub(super) fn is_known(&self) -> bool {
        self.is_whole && (self.has_tokens() || self.usd.0 > 0 || !self.has_replied)
    }
}

impl Ending {
    /// Classifies a call that the provider refused, by the status and message that the program reports.
    pub(super) fn of_status(status: Option<u64>, message: &str, until: Option<Timestamp>) -> Self {
        let account = ACCOUNT.iter().find(|(start, _)| message.starts_with(start));
        match (status, account) {
            (_, Some((_, cure))) => Self::Denied(message.to_owned(), *cure),
            (Some(402), _) => Self::Denied(message.to_owned(), Cure::Payment),
            (Some(401 | 404 | 405 | 407), _) => Self::Denied(message.to_owned(), Cure::Settings),
            // A firewall answers 403 to one task's text, so that is tried again among other tasks.
            (Some(403 | 408 | 429 | 500..), _) => Self::Paused(message.to_owned(), until),
            _ => Self::Failed(message.to_owned()),
        }
    }
}

/// Parses a line of JSON. Returns `None` for the plain warnings that programs print among their events.
pub(super) fn event(line: &str) -> Option<Value> {
    serde_json::from_str(line).ok()
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

pub(super) fn dollars(value: &Value) -> Money {
    Money::from(value.as_f64().unwrap_or(0.0))
}

/// Converts counts whose `input` excludes cache reads and writes. In [`Tokens`], `input` includes them.
pub(super) fn beside_cache([input, read, write, output]: [&Value; 4]) -> Tokens {
    let (cache_read, cache_write) = (count(read), count(write));
    Tokens {
        input: count(input)
            .saturating_add(cache_read)
            .saturating_add(cache_write),
        cache_read,
        cache_write,
        output: count(output),
    }
}

pub(super) fn sum(all: impl IntoIterator<Item = Tokens>) -> Tokens {
    let add = |sum, more| each(sum, more, u64::saturating_add);
    all.into_iter().fold(Tokens::default(), add)
}

pub(super) fn each(a: Tokens, b: Tokens, combine: fn(u64, u64) -> u64) -> Tokens {
    Tokens {
        input: combine(a.input, b.input),
        cache_read: combine(a.cache_read, b.cache_read),
        cache_write: combine(a.cache_write, b.cache_write),
        output: combine(a.output, b.output),
    }
}
