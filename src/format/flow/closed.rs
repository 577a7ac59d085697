//! A folder under `runs/` in which every run has closed. Its files are read only when one is asked for.

use std::fmt;
use std::sync::{Arc, OnceLock};

use sha1::Digest;

use super::run::RunFile;
use crate::format::path;
use crate::format::shard::ShardSource;
use crate::format::tree::{BlobId, Changed, Entry};

pub(crate) struct ClosedRuns {
    pub(crate) folder: String,
    /// The [`mark`] of each run.
    pub(crate) marks: Arc<[u64]>,
    source: Box<dyn ShardSource>,
    slots: OnceLock<Vec<Slot>>,
}

struct Slot {
    file: String,
    blob: BlobId,
    run: OnceLock<Option<Arc<RunFile>>>,
}

/// A hash of a run's id in any letter case.
pub(crate) fn mark(id: &str) -> u64 {
    let hash = sha1::Sha1::digest(id.to_lowercase());
    (hash[..5].iter()).fold(0, |mark, byte| mark << 8 | u64::from(*byte))
}

/// The marks of `files`, if they are all closed runs that lie directly in `folder`.
pub(crate) fn marks(folder: &str, files: &[Changed]) -> Option<Arc<[u64]>> {
    let of = |file: &Changed| {
        let is_run = super::run::is_file(&file.path) && file.path.rsplit_once('/')?.0 == folder;
        let run = RunFile::parse(&file.path, file.content.as_ref()?).ok()?;
        (is_run && run.is_closed).then(|| mark(&run.id))
    };
    files.iter().map(of).collect()
}

/// Whether gitcrew puts runs in `folder`.
pub(crate) fn is_folder(folder: &str) -> bool {
    folder
        .strip_prefix("runs/")
        .is_some_and(|name| name.len() == 2 && !name.contains('/'))
}

impl ClosedRuns {
    pub(crate) fn new(
        folder: String,
        marks: Arc<[u64]>,
        source: impl ShardSource + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            folder,
            marks,
            source: Box::new(source),
            slots: OnceLock::new(),
        })
    }

    pub(crate) fn blob(&self, file: &str) -> Option<BlobId> {
        Some(self.slots().iter().find(|slot| slot.file == file)?.blob)
    }

    /// The runs whose ids are wanted.
    pub(crate) fn runs(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<&Arc<RunFile>> {
        let slots = self.slots().iter();
        let slots = Vec::from_iter(slots.filter(|slot| is_wanted(path::stem(&slot.file))));
        let unread = Vec::from_iter(slots.iter().copied().filter(|it| it.run.get().is_none()));
        for (slot, bytes) in unread.iter().zip(self.read(&unread)) {
            let _ = slot
                .run
                .set(RunFile::parse(&slot.file, &bytes).ok().map(Arc::new));
        }
        Vec::from_iter(
            slots
                .into_iter()
                .filter_map(|slot| slot.run.get()?.as_ref()),
        )
    }

    /// Every file with its content.
    pub(crate) fn files(&self) -> Vec<Changed> {
        let slots = Vec::from_iter(self.slots());
        let file = |(slot, bytes): (&&Slot, _)| Changed {
            path: slot.file.clone(),
            entry: Some(Entry::File(slot.blob)),
            content: Some(bytes),
        };
        Vec::from_iter(slots.iter().zip(self.read(&slots)).map(file))
    }

    fn read(&self, slots: &[&Slot]) -> Vec<Arc<[u8]>> {
        let blobs = Vec::from_iter(slots.iter().map(|slot| slot.blob));
        match blobs.is_empty() {
            true => Vec::new(),
            false => self.source.read(blobs).unwrap_or_default(),
        }
    }

    fn slots(&self) -> &[Slot] {
        let slot = |(file, blob)| Slot {
            file,
            blob,
            run: OnceLock::new(),
        };
        (self.slots)
            .get_or_init(|| Vec::from_iter(self.source.files().into_iter().flatten().map(slot)))
    }
}

impl fmt::Debug for ClosedRuns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} closed runs in {}", self.marks.len(), self.folder)
    }
}
