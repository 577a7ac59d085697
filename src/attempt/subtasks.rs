//! Remembers in the checkpoint which subtasks an attempt has published, so that none is published twice.

use super::{Attempt, Failure};
use crate::format::checkpoint::Checkpoint;
use crate::format::document;

/// The checkpoint's file with the subtasks' ids. It lands in the same commit as they do.
const PART: &str = "subtasks.json";

/// The subtasks of a worker that died after they had landed, and before its suspension did.
pub(crate) async fn handed_out(attempt: &Attempt) -> Result<Option<Vec<String>>, Failure> {
    let saved = attempt.saved().await.map_err(Failure::reading)?;
    Ok(saved.get(PART).map(serde_json::from_slice).transpose()?)
}

/// Drops whatever the executor saved, so that it takes the next request for a new one.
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
