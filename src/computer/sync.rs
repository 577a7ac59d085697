//! Keeps a working directory and its copy on an ssh host in sync, by sending only what changed.

use std::collections::BTreeSet;
use std::future::pending;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use cap_std::fs::Dir;

use super::listing::{self, Listing, MAX_BYTES};
use super::remote_supervisor::RemoteSupervisor;
use super::{Broken, Run, Uncopied, WorkDir, complaint};
use crate::process::End;

const TRANSFER: Duration = Duration::from_secs(900);

/// The local and remote listings as of the last sync.
#[derive(Default)]
pub(super) struct WorkDirSync {
    here: Listing,
    there: Listing,
}

impl WorkDirSync {
    pub(super) async fn upload(
        &mut self,
        work_dir: &WorkDir,
        supervisor: &RemoteSupervisor,
    ) -> Result<(), Broken> {
        let (mut now, changed) = self.survey(work_dir, supervisor).await?;
        let in_the_way = |path: &&PathBuf| {
            now.there.0.contains_key(*path)
                && (!now.here.0.contains_key(*path)
                    || now.here.is_folder(path) != now.there.is_folder(path))
        };
        let removed = names(changed.iter().filter(in_the_way));
        if !removed.is_empty() {
            step(work_dir, supervisor, "remove", removed).await?;
        }
        let sent = changed.iter().filter(|path| now.here.0.contains_key(*path));
        let sent: BTreeSet<_> = sent.cloned().collect();
        if !sent.is_empty() {
            let archive = locally(work_dir, move |top| listing::pack(top, &sent)).await?;
            step(work_dir, supervisor, "unpack", archive).await?;
        }
        if !changed.is_empty() {
            // Only the synced paths are updated, so that the next sync still sees what a running
            // program has changed at other paths meanwhile.
            let mut after = remote(supervisor).await?;
            for path in changed {
                now.there.0.remove(&path);
                now.there.0.extend(after.0.remove_entry(&path));
            }
        }
        *self = now;
        Ok(())
    }

    pub(super) async fn download(
        &mut self,
        work_dir: &WorkDir,
        supervisor: &RemoteSupervisor,
    ) -> Result<(), Uncopied> {
        let (now, changed) = self.survey(work_dir, supervisor).await?;
        if changed.is_empty() {
            return Ok(());
        }
        let is_file =
            |path: &&PathBuf| now.there.0.contains_key(*path) && !now.there.is_folder(path);
        let wanted: BTreeSet<_> = changed.iter().filter(is_file).cloned().collect();
        let archive = if wanted.is_empty() {
            Vec::new()
        } else {
            step(work_dir, supervisor, "pack", names(wanted.iter())).await?
        };
        let apply = move |top: &Dir| {
            let Self { here, there } = now;
            for path in changed
                .iter()
                .rev()
                .filter(|path| here.0.contains_key(*path))
            {
                if !here.is_folder(path) {
                    top.remove_file(path)?;
                } else if !there.is_folder(path) {
                    top.remove_dir_all(path)?;
                }
            }
            for path in changed
                .iter()
                .filter(|path| there.is_folder(path) && !here.is_folder(path))
            {
                top.create_dir(path)?;
            }
            listing::unpack(top, &archive, wanted)?;
            let here = Listing::of(top)?;
            Ok(Self { here, there })
        };
        *self = locally(work_dir, apply).await?;
        Ok(())
    }

    /// The current local and remote listings, and the paths that changed on either side.
    async fn survey(
        &self,
        work_dir: &WorkDir,
        supervisor: &RemoteSupervisor,
    ) -> Result<(Self, BTreeSet<PathBuf>), Uncopied> {
        let (here, there) = tokio::join!(locally(work_dir, Listing::of), remote(supervisor));
        let (here, there) = (here?, there?);
        let changed = here
            .changes(&self.here)
            .chain(there.changes(&self.there))
            .collect();
        Ok((Self { here, there }, changed))
    }
}

async fn remote(supervisor: &RemoteSupervisor) -> Result<Listing, Uncopied> {
    Listing::parse(&supervisor.list().await?)
        .map_err(|error| Uncopied::Overfull(unsynced(&error).0))
}

/// Runs `sync.sh` like any program in the working directory, so that a sandbox on the host confines it too.
async fn step(
    work_dir: &WorkDir,
    supervisor: &RemoteSupervisor,
    verb: &str,
    input: Vec<u8>,
) -> Result<Vec<u8>, Broken> {
    let run = Run {
        argv: ["/bin/sh", "-c", include_str!("sync.sh"), "sh", verb]
            .map(String::from)
            .into(),
        stdin: Some(input),
        deadline: TRANSFER,
        // With room for each file's header and padding.
        max_stdout_bytes: MAX_BYTES as usize * 3 / 2,
        ..Run::default()
    };
    let output = work_dir.run(run, pending()).await?;
    match output.end {
        End::Exited(0) => Ok(output.stdout),
        _ => Err(supervisor.site().broken(&format!(
            "GNU tar and find can't {verb} files: {}",
            complaint(&output)
        ))),
    }
}

async fn locally<T: Send + 'static>(
    work_dir: &WorkDir,
    act: impl FnOnce(&Dir) -> io::Result<T> + Send + 'static,
) -> Result<T, Broken> {
    // Keeps the slot locked even if this future is dropped.
    let (top, slot) = (work_dir.files(), work_dir.slot.clone());
    let done = tokio::task::spawn_blocking(move || {
        let _slot = slot;
        act(&top?)
    });
    let done = done
        .await
        .unwrap_or_else(|error| Err(io::Error::other(error)));
    done.map_err(|error| unsynced(&error))
}

fn names<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> Vec<u8> {
    let ended = paths.flat_map(|path| path.as_os_str().as_bytes().iter().chain(&[0]));
    ended.copied().collect()
}

fn unsynced(error: &io::Error) -> Broken {
    Broken(format!(
        "the working folder can't be copied over ssh: {error}; keep build output and large files in the home"
    ))
}
