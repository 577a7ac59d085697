//! Finds tasks by words in their own text, their whole results and their output files.

use std::collections::HashMap;

use tokio::sync::Mutex;

use super::words::{Found, Words};
use super::{Card, Catalogue, Entry};
use crate::format::task::Task;
use crate::format::text;
use crate::format::tree::BlobId;
use crate::history::files;
use crate::ops::{bad_request, outputs};
use crate::queue::{Error, Queue};

/// Remembers what each file had of the last search's words, since an open page repeats its search at each commit.
#[derive(Default)]
pub(crate) struct Searcher(Mutex<(String, HashMap<File, Found>)>);

/// What to call a file in an excerpt, and its content.
type File = (String, BlobId);

impl Searcher {
    /// Those of `entries` that have every word of `typed`.
    pub(crate) async fn find<'a>(
        &self,
        queue: &Queue,
        catalogue: &Catalogue,
        entries: Vec<&'a Entry>,
        typed: &str,
    ) -> Result<Vec<&'a Entry>, Error> {
        if typed.trim().is_empty() {
            return Ok(entries);
        }
        let hits = self.look(queue, catalogue, &entries, typed, false).await?;
        Ok(hits.into_iter().map(|(entry, _)| entry).collect())
    }

    /// The cards of entries that were found, each with an excerpt if its title doesn't show why.
    pub(crate) async fn cards(
        &self,
        queue: &Queue,
        catalogue: &Catalogue,
        found: &[&Entry],
        typed: &str,
    ) -> Result<Vec<Card>, Error> {
        let mut cards = catalogue.cards(found, usize::MAX);
        if !typed.trim().is_empty() {
            let hits = self.look(queue, catalogue, found, typed, true).await?;
            for (card, (_, excerpt)) in cards.iter_mut().zip(hits) {
                card.excerpt = excerpt;
            }
        }
        Ok(cards)
    }

    async fn look<'a>(
        &self,
        queue: &Queue,
        catalogue: &Catalogue,
        entries: &[&'a Entry],
        typed: &str,
        with_excerpts: bool,
    ) -> Result<Vec<(&'a Entry, Option<String>)>, Error> {
        let words = Words::parse(typed).map_err(bad_request)?;
        let candidates = catalogue.read(entries, |entry, task, _| {
            let found = in_task(&words, task, with_excerpts);
            let files = if found.is_all() {
                Vec::new()
            } else {
                files_of(catalogue, task)
            };
            (found.is_all() || !files.is_empty()).then_some((entry, found, files))
        });
        let (last, known) = &mut *self.0.lock().await;
        if last != typed {
            (*last, *known) = (typed.to_owned(), HashMap::new());
        }
        let mut hits = Vec::new();
        for (entry, mut found, files) in candidates {
            for file in files {
                if !known.contains_key(&file) {
                    known.insert(file.clone(), in_file(queue, &words, &file).await?);
                }
                found.add(known[&file].clone());
            }
            hits.extend(found.is_all().then_some((entry, found.excerpt)));
        }
        Ok(hits)
    }
}

fn in_task(words: &Words, task: &Task, with_excerpt: bool) -> Found {
    let input = Some(task.input()).filter(|_| task.input_key != Some("title"));
    // A task with no title is listed under the start of its input.
    let is_listed = task.title.is_none() && input.as_ref().is_some_and(|input| input.len() < 80);
    let texts = [
        ("", Some(task.id.clone())),
        ("", task.title.clone()),
        ("", task.group.clone()),
        (if is_listed { "" } else { "input" }, input),
        ("result", task.result()),
        ("error", task.last_error().map(str::to_owned)),
        ("context", task.text("context")),
        ("outputs", task.text("outputs")),
    ];
    let mut found = Found::default();
    for (place, text) in texts {
        if let Some(text) = text {
            found.add(words.look(if with_excerpt { place } else { "" }, &text));
        }
    }
    found
}

fn files_of(catalogue: &Catalogue, task: &Task) -> Vec<File> {
    let snapshot = &catalogue.snapshot;
    let result = task
        .text("result_file")
        .and_then(|path| Some(("result", outputs::in_queue(snapshot, &path)?)));
    let all = result.into_iter().chain(outputs::at_hand(snapshot, task));
    all.map(|(name, blob)| (name.to_owned(), blob)).collect()
}

async fn in_file(queue: &Queue, words: &Words, (name, blob): &File) -> Result<Found, Error> {
    let bytes = match queue.git() {
        Some(store) => files::read(store, *blob).await?,
        None => None,
    };
    Ok(tokio::task::block_in_place(|| {
        words.look(
            name,
            &bytes.as_deref().and_then(text::decode).unwrap_or_default(),
        )
    }))
}
