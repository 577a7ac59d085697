//! The names of archived tasks: `done/SHARD/STEM.STATE.GENERATION.SEAL.json`.
//!
//! The seal is a hash of the rest of the path and of the content. While the seal matches, the name
//! alone says which task this is and that it has finished, so the file is read only on demand. Any
//! other file under `done/`, such as one edited by hand, is read like a live task.

use super::record::State;
use super::tree::BlobId;
use super::{ids, path};

pub(crate) const FOLDER: &str = "done";

/// The parts of an archived file's name, whether or not its seal matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Label<'a> {
    /// [`path::file_stem_for`] the task's id.
    pub(crate) stem: &'a str,
    pub(crate) state: State,
    /// Counts the times that an id was used and archived. The highest shadows the rest.
    pub(crate) generation: u32,
}

impl<'a> Label<'a> {
    pub(crate) fn of(file: &'a str) -> Option<Self> {
        let mut parts = path::stem(file).rsplitn(4, '.').skip(1);
        let (generation, state) = (parts.next()?.parse().ok()?, parts.next()?);
        Some(Self {
            stem: parts.next()?,
            state: State::FINISHED
                .into_iter()
                .find(|end| end.as_str() == state)?,
            generation,
        })
    }

    /// The file in `folder` for this label and content.
    pub(crate) fn file(&self, folder: &str, content: BlobId) -> String {
        let start = format!("{folder}/{}.{}.{}", self.stem, self.state, self.generation);
        let seal = ids::digest(&format!("{start}.{}", ids::hex(&content.0)), 8);
        format!("{start}.{seal}.json")
    }
}

/// The file's label, if its seal matches.
pub(crate) fn sealed(file: &str, content: BlobId) -> Option<Label<'_>> {
    let (folder, _) = file.rsplit_once('/')?;
    Label::of(file).filter(|label| label.file(folder, content) == file)
}

/// The generation in the file's name, or 0 if the name isn't in the archive's form.
pub(crate) fn generation(file: &str) -> u32 {
    Label::of(file).map_or(0, |label| label.generation)
}

/// The shard that holds the tasks with this id.
pub(crate) fn shard_for(id: &str) -> String {
    format!("{FOLDER}/{}", ids::digest(id, 2))
}

pub(crate) fn is_shard(folder: &str) -> bool {
    let is_digits = |name: &str| {
        name.len() == 2 && name.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
    };
    folder.strip_prefix("done/").is_some_and(is_digits)
}

/// The shard that `file` lies in, at any depth.
pub(crate) fn shard_of(file: &str) -> Option<&str> {
    path::folders(file).nth(1).filter(|folder| is_shard(folder))
}
