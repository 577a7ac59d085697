//! Full-text search over the history, in an index that is only a cache.

mod index;
mod query;
mod read;

use std::path::PathBuf;
use std::sync::Arc;

use git2::Repository;
use jiff::Timestamp;
use serde::{Serialize, Serializer};

use crate::format::ids::Revision;
use crate::git::{GitError, GitErrorKind, objects};
use crate::store::git::GitStore;
use crate::store::history_clone::HistoryClone;
use index::Index;
pub(crate) use query::Query;

/// About how many episodes go in one transaction. Interrupted indexing resumes after the last whole batch.
const BATCH: usize = 10_000;
/// Indexing fewer commits than this logs nothing.
const NOTABLE_COMMITS: usize = 2_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A title and an input.
    Task,
    Result,
    Error,
    /// A question for a person, or a person's answer or note.
    Note,
    /// A line of the log.
    Event,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Hit {
    pub(crate) kind: Kind,
    pub(crate) task: Option<String>,
    pub(crate) by: Option<String>,
    /// The first commit that held the text.
    pub(crate) commit: Revision,
    pub(crate) time: Timestamp,
    /// The text around a match, on one line.
    pub(crate) snippet: String,
    /// Whether the hit matched only after the query's punctuation was dropped.
    #[serde(skip)]
    pub(crate) is_loose: bool,
}

struct Episode {
    kind: Kind,
    task: Option<String>,
    by: Option<String>,
    text: String,
    /// A hash for deduplication. It stays the same when the episode's task is rewritten, merged or archived.
    key: i64,
}

#[derive(Debug, thiserror::Error)]
enum SearchError {
    #[error(transparent)]
    Index(#[from] rusqlite::Error),
    #[error(transparent)]
    Git(#[from] GitError),
}

/// The newest matches in a history that reaches at least as far as `seen`.
pub(crate) async fn search(
    store: &GitStore,
    seen: Option<&Revision>,
    query: Query,
) -> Result<Vec<Hit>, GitError> {
    let library = Library::open(store).await?;
    library.ask(seen, move |index| query.run(index)).await
}

/// Rebuilds the index, and returns how many episodes it holds.
pub(crate) async fn rebuild(store: &GitStore) -> Result<i64, GitError> {
    let library = Library::open(store).await?;
    Index::delete(&library.file)?;
    library.ask(None, Index::count).await
}

impl Kind {
    pub(crate) const ALL: [Self; 5] = [
        Self::Task,
        Self::Result,
        Self::Error,
        Self::Note,
        Self::Event,
    ];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Task => "task",
            Self::Result => "result",
            Self::Error => "error",
            Self::Note => "note",
            Self::Event => "event",
        }
    }

    pub(crate) fn parse(word: &str) -> Result<Self, String> {
        let is_it = |kind: &Self| kind.as_str().eq_ignore_ascii_case(word.trim());
        let unknown = || format!("expected one of {}", Self::ALL.map(Self::as_str).join(", "));
        Self::ALL.into_iter().find(is_it).ok_or_else(unknown)
    }
}

impl Serialize for Kind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.as_str().serialize(serializer)
    }
}

/// The history clone and the index. The clone's lock guards both, so a bad index can be deleted safely.
struct Library<'a> {
    store: &'a GitStore,
    clone: Arc<HistoryClone>,
    file: PathBuf,
}

impl<'a> Library<'a> {
    async fn open(store: &'a GitStore) -> Result<Self, GitError> {
        let clone = Arc::new(HistoryClone::acquire(store).await?);
        let folder = store.folder.make("episodes");
        let folder = folder.map_err(|error| GitError::io(&store.folder.0, &error))?;
        Ok(Self {
            store,
            clone,
            file: folder.join(index::FILE),
        })
    }

    /// Updates the index, then runs `question` on it. A damaged index or clone is rebuilt, at most once each.
    async fn ask<T: Send + 'static>(
        &self,
        seen: Option<&Revision>,
        question: impl Fn(&Index) -> rusqlite::Result<T> + Clone + Send + Sync + 'static,
    ) -> Result<T, GitError> {
        let (mut is_index_new, mut is_clone_new) = (false, false);
        loop {
            let question = question.clone();
            let answer = async move {
                self.update(seen).await?;
                self.with(move |_, index| Ok(question(index)?)).await
            };
            match answer.await {
                Ok(answer) => return Ok(answer),
                Err(SearchError::Index(error)) if !is_index_new => {
                    tracing::warn!("rebuilding the search index ({error})");
                    Index::delete(&self.file)?;
                    is_index_new = true;
                }
                Err(SearchError::Git(fault))
                    if fault.kind == GitErrorKind::Damaged && !is_clone_new =>
                {
                    tracing::warn!("fetching the history again ({fault})");
                    self.clone.discard()?;
                    is_clone_new = true;
                }
                Err(SearchError::Index(error)) => {
                    let message = format!("{}: {error}", self.file.display());
                    return Err(GitError::new(GitErrorKind::Local, message));
                }
                Err(SearchError::Git(fault)) => return Err(fault),
            }
        }
    }

    async fn update(&self, seen: Option<&Revision>) -> Result<(), SearchError> {
        let mark = self.with(|_, index| Ok(index.mark()?)).await?;
        if mark.is_some() && mark.as_ref() == seen {
            return Ok(());
        }
        let tip = self.clone.fetch(self.store).await?;
        self.with(move |repository, index| {
            let follows = (mark.as_ref().zip(tip.as_ref()))
                .map_or(Ok(false), |(mark, tip)| descends(repository, tip, mark))?;
            // After the history is rewritten, text that was removed from it must not be found.
            if !follows {
                index.clear()?;
            }
            match &tip {
                Some(tip) => follow(repository, index, mark.as_ref().filter(|_| follows), tip),
                None => Ok(()),
            }
        })
        .await
    }

    /// Runs `act` on the clone's own thread, which keeps the lock even if the caller is cancelled.
    async fn with<T: Send + 'static>(
        &self,
        act: impl FnOnce(&Repository, &Index) -> Result<T, SearchError> + Send + 'static,
    ) -> Result<T, SearchError> {
        let (held, file) = (self.clone.clone(), self.file.clone());
        let act = move |repository: &Repository| {
            let _held = held;
            let index = Index::open(&file).map_err(SearchError::from);
            Ok(index.and_then(|index| act(repository, &index)))
        };
        self.clone.objects.with(act).await?
    }
}

fn descends(repository: &Repository, tip: &Revision, from: &Revision) -> Result<bool, GitError> {
    Ok(tip == from
        || (objects::has_commit(repository, from)
            && repository.graph_descendant_of(objects::oid(tip)?, objects::oid(from)?)?))
}

/// Indexes the commits that `tip` has and `mark` lacks.
fn follow(
    repository: &Repository,
    index: &Index,
    mark: Option<&Revision>,
    tip: &Revision,
) -> Result<(), SearchError> {
    let commits = parents_first(repository, mark, tip)?;
    if commits.len() >= NOTABLE_COMMITS {
        tracing::info!("indexing {} commits", commits.len());
    }
    let mut commits = commits.into_iter().peekable();
    while commits.peek().is_some() {
        let (batch, mut size) = (index.begin()?, 0);
        while let Some(oid) = commits.next_if(|_| size < BATCH) {
            let commit = objects::read_commit(repository, oid)?;
            let add = |episode| Ok(index.add(&episode, &commit)?);
            size += read::episodes(repository, &commit, &add)?;
            // All this commit's ancestors are indexed, so indexing can safely resume from it.
            index.set_mark(&commit.revision)?;
        }
        batch.commit()?;
    }
    Ok(())
}

/// Orders commits by ancestry, never by date: the writers' clocks may be hours apart.
fn parents_first(
    repository: &Repository,
    mark: Option<&Revision>,
    tip: &Revision,
) -> Result<Vec<git2::Oid>, GitError> {
    let mut walk = repository.revwalk()?;
    walk.set_sorting(git2::Sort::TOPOLOGICAL | git2::Sort::REVERSE)?;
    walk.push(objects::oid(tip)?)?;
    if let Some(mark) = mark {
        walk.hide(objects::oid(mark)?)?;
    }
    Ok(walk.collect::<Result<_, _>>()?)
}
