//! A cached list of every task with its phase, computed once per commit and shared by all viewers.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use regex::RegexBuilder;
use serde::Serialize;
use tokio::sync::Mutex;

use super::bad_request;
use crate::format::record::State;
use crate::format::task::Task;
use crate::format::{registry, text};
use crate::queue::{Error, Queue};
use crate::rules::report::explain::{Explainer, Phase};
use crate::rules::snapshot::{Rank, Snapshot};

/// How long the cache lasts without a commit. It must expire, since time alone can make a blocked task ready.
const FRESH: Duration = Duration::from_secs(2);
/// With more archived tasks than this, the completed and cancelled ones are counted but not read.
const MOST_ARCHIVED: usize = 20_000;
const TITLE_BYTES: usize = 200;
const WHY_BYTES: usize = 600;
const QUERY_BYTES: usize = 1_000;

#[derive(Default)]
pub(crate) struct Cache(Mutex<Option<(Instant, Arc<Catalogue>)>>);

pub(crate) struct Catalogue {
    pub(crate) snapshot: Arc<Snapshot>,
    /// Unfinished tasks in the order in which they will be claimed, then finished tasks, latest first.
    pub(crate) cards: Vec<Card>,
    /// How many archived tasks in each state have no card.
    pub(crate) unread: BTreeMap<State, usize>,
}

/// A summary of a task. The serialized fields are a stable API.
#[derive(Serialize)]
pub(crate) struct Card {
    #[serde(skip)]
    pub(crate) task: Arc<Task>,
    #[serde(skip)]
    pub(crate) standing: Phase,
    id: String,
    title: String,
    status: &'static str,
    phase: &'static str,
    agent: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    group: Option<String>,
    file: String,
    why: Option<String>,
    updated_at: Option<Timestamp>,
}

/// Selects tasks. The default filter selects every task.
#[derive(Default)]
pub(crate) struct Filter<'a> {
    pub(crate) states: &'a [Phase],
    pub(crate) group: Option<&'a str>,
    pub(crate) agent: Option<&'a str>,
    /// Words that must all be in the id, title, input, result or last error.
    pub(crate) words: &'a str,
}

impl Cache {
    pub(crate) async fn get(&self, queue: &Queue) -> Result<Arc<Catalogue>, Error> {
        let mut cached = self.0.lock().await;
        let (snapshot, now) = (queue.snapshot(), queue.clock().calendar());
        if let Some((made, catalogue)) = &*cached
            && catalogue.snapshot.revision == snapshot.revision
            && made.elapsed() < FRESH
        {
            return Ok(catalogue.clone());
        }
        let catalogue = Arc::new(tokio::task::block_in_place(|| Catalogue::of(snapshot, now)));
        queue.check_archive()?;
        *cached = Some((Instant::now(), catalogue.clone()));
        Ok(catalogue)
    }
}

impl Catalogue {
    fn of(snapshot: Arc<Snapshot>, now: Timestamp) -> Self {
        let mut unread = snapshot.out_of_reach();
        let read = if unread.values().sum::<usize>() > MOST_ARCHIVED {
            &[State::Failed][..]
        } else {
            &State::FINISHED
        };
        unread.retain(|state, _| !read.contains(state));
        let explainer = Explainer::new(&snapshot, now);
        let tasks = snapshot.loaded().chain(snapshot.sealed(read));
        let mut cards = Vec::from_iter(tasks.map(|task| Card::of(task, &explainer)));
        cards.sort_by_cached_key(|card| {
            let ended = card.task.state.is_finished().then(|| {
                let period = card.task.attempts.last().and_then(|last| last.period());
                Reverse((card.updated_at, period.map(|(_, end)| end)))
            });
            (ended, Rank::of(&card.task))
        });
        drop(explainer);
        Self {
            snapshot,
            cards,
            unread,
        }
    }

    pub(crate) fn select(&self, filter: &Filter<'_>) -> Result<Vec<&Card>, Error> {
        if filter.words.len() > QUERY_BYTES {
            return Err(bad_request(format!(
                "a search takes up to {QUERY_BYTES} bytes of text"
            )));
        }
        let pattern = |word| {
            RegexBuilder::new(&regex::escape(word))
                .case_insensitive(true)
                .build()
        };
        let words = filter.words.split_whitespace().map(pattern);
        let words: Vec<_> = words
            .collect::<Result<_, _>>()
            .map_err(|error| bad_request(error.to_string()))?;
        let has_words = |task: &Task| {
            let error = task.last_error().map(str::to_owned);
            let texts = [
                task.title.clone(),
                Some(task.input()),
                task.result(),
                error,
                task.group.clone(),
            ];
            let texts = || texts.iter().flatten().chain([&task.id]);
            words
                .iter()
                .all(|word| texts().any(|text| word.is_match(text)))
        };
        let is_wanted = |card: &&Card| {
            let is_in =
                |state: &Phase| [card.standing, Phase::Stored(card.task.state)].contains(state);
            let is_by =
                |wanted| (card.agent.iter()).any(|agent| registry::same_agent(agent, wanted));
            (filter.states.is_empty() || filter.states.iter().any(is_in))
                && (filter.group.is_none() || card.group.as_deref() == filter.group)
                && filter.agent.is_none_or(is_by)
                && (words.is_empty() || has_words(&card.task))
        };
        Ok(tokio::task::block_in_place(|| {
            self.cards.iter().filter(is_wanted).collect()
        }))
    }
}

impl Card {
    pub(crate) fn of(task: &Arc<Task>, explainer: &Explainer<'_>) -> Self {
        let (standing, why) = explainer.task(task);
        let title = task.title.clone().unwrap_or_else(|| task.input());
        let title = text::one_line(&short(title.trim(), TITLE_BYTES));
        Self {
            task: task.clone(),
            standing,
            id: task.id.clone(),
            title: if title.is_empty() {
                task.id.clone()
            } else {
                title
            },
            status: task.state.as_str(),
            phase: standing.as_str(),
            agent: task.assigned_to.clone().or_else(|| task.agent.clone()),
            kind: task.kind.clone(),
            group: task.group.clone(),
            file: task.file.clone(),
            why: why.map(|why| short(&why, WHY_BYTES)),
            updated_at: task.updated_at().or(task.created_at),
        }
    }
}

fn short(whole: &str, bytes: usize) -> String {
    let head = text::head(whole, bytes);
    format!("{head}{}", if head.len() < whole.len() { "…" } else { "" })
}
