//! Shortcuts for a remote on this machine: reading its tip from the ref's file, and watching that file.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use notify::{RecursiveMode, Watcher};
use tokio::sync::watch;

use crate::format::ids::Revision;

pub(super) struct LocalRef {
    file: PathBuf,
    watcher: OnceLock<Option<notify::RecommendedWatcher>>,
}

impl LocalRef {
    pub(super) fn new(repository: &Path, branch: &str) -> Self {
        Self {
            file: repository.join("refs/heads").join(branch),
            watcher: OnceLock::new(),
        }
    }

    /// The tip, if the ref is a plain file. Packed refs and reftables need a real fetch.
    pub(super) fn peek(&self) -> Option<Revision> {
        let tip = std::fs::read_to_string(&self.file).ok()?;
        (tip.len() == 41).then(|| Revision(tip.trim().to_owned()))
    }

    /// Signals `hints` when the ref's file changes. Errors are ignored, because polling continues anyway.
    pub(super) fn watch(&self, hints: &watch::Sender<()>) {
        self.watcher.get_or_init(|| {
            let (hints, name) = (hints.clone(), self.file.file_name()?.to_owned());
            let on_event = move |event: notify::Result<notify::Event>| {
                if event.is_ok_and(|event| {
                    !event.kind.is_access()
                        && event
                            .paths
                            .iter()
                            .any(|path| path.file_name() == Some(&name))
                }) {
                    hints.send_replace(());
                }
            };
            // Leave out read events, or each read of the tip would wake every watcher on the machine.
            let config = notify::Config::default().with_event_kinds(notify::EventKindMask::CORE);
            let mut watcher = notify::RecommendedWatcher::new(on_event, config).ok()?;
            watcher
                .watch(self.file.parent()?, RecursiveMode::NonRecursive)
                .ok()?;
            Some(watcher)
        });
    }
}
