//! Remembers in the checkpoint which subtasks an attempt has published, so that none is published twice.

use super::{Attempt, Failure};
use crate::format::checkpoint::Checkpoint;
use crate::format::document;

/// The checkpoint part that lists the subtasks' ids. It lands in the same commit as the subtasks.
const PART: &str = "subtasks.json";

/// The ids of the subtasks that are already published. A worker may have died after they landed,
/// and before the task's suspension did.
pub(crate) async fn handed_out(attempt: &Attempt) -> Result<Option<Vec<String>>, Failure> {
    let saved = attempt.saved().await.map_err(Failure::reading)?;
    Ok(saved.get(PART).map(serde_json::from_slice).transpose()?)
}

/// Replaces the checkpoint with one that holds only `subtasks`, so that the executor starts the
/// next request afresh instead of resuming the last.
pub(crate) async fn restart(attempt: &Attempt, subtasks: Option<&[String]>) -> Result<(), Failure> {
    let mut checkpoint = Checkpoint {
        turn: attempt.saved().await.map_err(Failure::reading)?.turn + 1,
        ..Checkpoint::default()
    };
    if let Some(ids) = subtasks {
        checkpoint.set(PART, document::file_bytes(&ids));
    }
    attempt.save(checkpoint).map_err(Failure::new)
}
