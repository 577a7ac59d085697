//! Merges commits in memory. Conflicts are written into the files as markers, to be resolved later.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use git2::{IndexConflict, IndexEntry, MergeFileInput, MergeFileOptions, Oid};

use super::repo::{Repo, unfit};
use crate::git::GitError;
use crate::git::objects::Author;

/// Our own labels, so that conflict markers which a repository holds on purpose aren't taken for a conflict.
const OURS: &str = "gitcrew: this side";
const THEIRS: &str = "gitcrew: the other side";

pub(crate) struct Merged {
    pub(crate) commit: Oid,
    /// Whether `commit` is a new merge commit, rather than one of the two that were merged.
    pub(crate) is_new: bool,
    /// The paths that conflict. Text files get conflict markers. For any other conflict, one side is kept.
    pub(crate) conflicts: Vec<String>,
}

/// The prefixes of the first and last marker lines of a conflict.
pub(super) fn markers() -> [String; 2] {
    [format!("<<<<<<< {OURS}"), format!(">>>>>>> {THEIRS}")]
}

impl Repo {
    /// Returns a commit that contains both `ours` and `theirs`, writing a merge commit if needed.
    pub(crate) fn merge(
        &self,
        ours: Oid,
        theirs: Oid,
        author: &Author,
        message: &str,
    ) -> Result<Merged, GitError> {
        let mut conflicts = Vec::new();
        for (commit, other) in [(ours, theirs), (theirs, ours)] {
            if self.contains(commit, other)? {
                return Ok(Merged {
                    commit,
                    is_new: false,
                    conflicts,
                });
            }
        }
        let (left, right) = (self.0.find_commit(ours)?, self.0.find_commit(theirs)?);
        let mut index = self.0.merge_commits(&left, &right, None).map_err(unfit)?;
        let found: Vec<_> = index.conflicts()?.collect::<Result<_, _>>()?;
        let mut kept = Vec::new();
        for conflict in found {
            let sides = [&conflict.our, &conflict.their, &conflict.ancestor];
            if let Some(side) = sides.into_iter().flatten().next() {
                index.conflict_remove(Path::new(OsStr::from_bytes(&side.path)))?;
                conflicts.push(String::from_utf8_lossy(&side.path).into_owned());
            }
            kept.extend(self.with_markers(conflict)?);
        }
        for entry in kept {
            // The flags hold the entry's conflict stage, so clearing them marks it as resolved.
            let entry = IndexEntry { flags: 0, ..entry };
            index.add(&entry).map_err(unfit)?;
        }
        let tree = index.write_tree_to(&self.0).map_err(unfit)?;
        Ok(Merged {
            commit: self.write_commit(tree, &[ours, theirs], author, message)?,
            is_new: true,
            conflicts,
        })
    }

    fn with_markers(&self, conflict: IndexConflict) -> Result<Option<IndexEntry>, GitError> {
        let text = |side: &Option<IndexEntry>| {
            let side = side.as_ref().filter(|side| side.mode >> 12 == 0o10)?;
            let blob = self.0.find_blob(side.id).ok()?;
            (!blob.is_binary()).then(|| blob.content().to_vec())
        };
        let texts = text(&conflict.our).zip(text(&conflict.their));
        let ancestor = text(&conflict.ancestor).unwrap_or_default();
        let mut kept = conflict.our.or(conflict.their);
        if let (Some((ours, theirs)), Some(kept)) = (texts.filter(|(a, b)| a != b), &mut kept) {
            let [ancestor, ours, theirs] = [&ancestor, &ours, &theirs].map(|content| {
                let mut input = MergeFileInput::new();
                input.content(content);
                input
            });
            let mut options = MergeFileOptions::new();
            options.our_label(OURS)?.their_label(THEIRS)?;
            let merged = git2::merge_file(&ancestor, &ours, &theirs, Some(&mut options))?;
            kept.id = self.write(merged.content())?;
        }
        Ok(kept)
    }
}
