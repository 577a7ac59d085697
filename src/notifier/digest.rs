//! The notices that go in one request, as text for a chat and as data for a program.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::service::Service;
use crate::format::text;
use crate::queue::Queue;
use crate::rules::report::notices::{Kind, Notice};

const MOST_LINES: usize = 10;
/// Kept free for the lines that count what isn't listed.
const FOOTER_BYTES: usize = 300;
const NAME_BYTES: usize = 60;
const IN_LINK: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// The queue that the notices come from.
#[derive(Clone, Default)]
pub(crate) struct Origin {
    /// Without credentials.
    remote: String,
    branch: String,
}

pub(super) struct Digest {
    /// The same in every try, so that a receiver can drop a repeat.
    pub(super) id: String,
    pub(super) origin: Origin,
    pub(super) notices: Vec<Notice>,
    /// How many notices of each kind were counted but not kept.
    pub(super) omitted: BTreeMap<Kind, usize>,
    pub(super) lost: usize,
}

impl Origin {
    pub(crate) fn of(queue: &Queue) -> Self {
        let (remote, branch) = queue.whereabouts();
        Self { remote, branch }
    }

    /// `crew`, for `git@host:team/crew.git`.
    fn name(&self) -> String {
        let last = self.remote.trim_end_matches('/').rsplit(['/', ':']).next();
        let name = last.unwrap_or_default().trim_end_matches(".git");
        text::one_line(text::head(name, NAME_BYTES))
    }
}

impl Digest {
    pub(super) fn new(origin: Origin, notices: Vec<Notice>) -> Self {
        Self {
            id: uuid::Uuid::new_v4().to_string(),
            origin,
            notices,
            omitted: BTreeMap::new(),
            lost: 0,
        }
    }

    /// The number of notices, including the omitted ones.
    pub(super) fn count(&self) -> usize {
        self.notices.len() + self.omitted.values().sum::<usize>()
    }

    /// The digest's text, escaped and within the service's size limit, and how many notices the
    /// text lists. The first notice is always listed, truncated if necessary.
    pub(super) fn text(&self, service: Service, board: Option<&str>) -> (String, usize) {
        let heading = format!("gitcrew {}", self.origin.name());
        let mut text = service.escape(heading.trim_end(), usize::MAX);
        let mut listed = 0;
        for notice in self.notices.iter().take(MOST_LINES) {
            let link = board.map(|board| format!("\n{}", link(board, notice)));
            let link = link.unwrap_or_default();
            let room =
                (service.text_bytes() - FOOTER_BYTES).saturating_sub(text.len() + link.len() + 1);
            // Indented, so that a line in an agent's text can't pass for a separate notice.
            let words = text::inert(&notice.text).replace(['\n', '\u{2028}', '\u{2029}'], "\n  ");
            let line = service.escape(&words, if listed == 0 { room } else { usize::MAX });
            if line.len() > room {
                break;
            }
            text.extend(["\n", &line, &link]);
            listed += 1;
        }
        let mut rest = self.omitted.clone();
        for notice in &self.notices[listed..] {
            *rest.entry(notice.kind).or_default() += 1;
        }
        if !rest.is_empty() {
            let counts = rest.iter().map(|(kind, count)| more(*kind, *count));
            text.push_str(&format!("\nAlso: {}.", Vec::from_iter(counts).join(", ")));
        }
        if self.lost > 0 {
            let lost = text::count(self.lost, "earlier notice");
            text.push_str(&format!("\n{lost} could not be delivered."));
        }
        (text, listed)
    }

    pub(super) fn json(&self, text: &str, board: Option<&str>) -> Value {
        let notices = self.notices.iter().map(|notice| {
            json!({
                "kind": notice.kind.as_str(),
                "task": notice.task,
                "run": notice.run,
                "text": notice.text,
                "url": board.map(|board| link(board, notice)),
            })
        });
        let omitted = self.omitted.iter().map(|(kind, n)| (kind.as_str(), n));
        json!({
            "id": self.id,
            "text": text,
            "remote": self.origin.remote,
            "branch": self.origin.branch,
            "notices": Vec::from_iter(notices),
            "omitted": BTreeMap::from_iter(omitted),
            "lost": self.lost,
        })
    }
}

fn link(board: &str, notice: &Notice) -> String {
    match &notice.task {
        Some(id) => format!("{board}/#/task/{}", utf8_percent_encode(id, IN_LINK)),
        None => format!("{board}/"),
    }
}

fn more(kind: Kind, count: usize) -> String {
    let (noun, state) = match kind {
        Kind::Budget => ("more budget", "reached"),
        Kind::Run => ("more run", "ended"),
        Kind::Waiting => ("more task", "waiting for you"),
        Kind::Failed => ("more task", "failed"),
        Kind::Message => ("more message", "to come"),
    };
    format!("{} {state}", text::count(count, noun))
}
