//! Downloads from Hugging Face into the cache layout that its Python tools share.

#[cfg(test)]
mod tests;
mod transfer;

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::Url;

use super::Progress;
use crate::http;
use crate::llm::{Env, SetupError, var};
use transfer::{Error, Remote};

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
const MAX_TRIES: u32 = 3;
const LOCK_POLL: Duration = Duration::from_millis(100);
/// Names the snapshot when a plain file server stands in for the hub and reports no commit.
const NO_COMMIT: &str = "0000000000000000000000000000000000000000";

/// One model on the hub, and its folder in the cache.
pub(super) struct Repo {
    pub(super) name: String,
    pub(super) offline: bool,
    folder: PathBuf,
    lock: PathBuf,
    endpoint: Url,
    token: Option<String>,
}

pub(super) fn is_repo_name(name: &str) -> bool {
    name.split_once('/')
        .is_some_and(|(owner, name)| is_plain_name(owner) && is_plain_name(name))
}

/// Whether a name that a server chose is safe as one component of a path or URL.
pub(super) fn is_plain_name(name: &str) -> bool {
    (1..=200).contains(&name.len())
        && !name.starts_with('.')
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.'))
}

impl Repo {
    pub(super) fn new(name: &str, env: &Env) -> Result<Repo, SetupError> {
        let under = |name, rest: &str| {
            let value = var(env, name)?;
            let path = match value.strip_prefix("~/").zip(var(env, "HOME")) {
                Some((inner, home)) => Path::new(home).join(inner),
                None => PathBuf::from(value),
            };
            Some(path.join(rest))
        };
        let cache = under("HF_HUB_CACHE", "")
            .or_else(|| under("HUGGINGFACE_HUB_CACHE", ""))
            .or_else(|| under("HF_HOME", "hub"))
            .or_else(|| under("XDG_CACHE_HOME", "huggingface/hub"))
            .or_else(|| under("HOME", ".cache/huggingface/hub"))
            .ok_or_else(|| SetupError("there is nowhere to keep the model: set HF_HOME".into()))?;
        let folder = format!("models--{}", name.replace('/', "--"));
        let endpoint = var(env, "HF_ENDPOINT").unwrap_or(DEFAULT_ENDPOINT);
        Ok(Repo {
            name: name.to_owned(),
            offline: var(env, "HF_HUB_OFFLINE")
                .is_some_and(|value| ["1", "true", "yes", "on"].contains(&&*value.to_lowercase())),
            lock: cache.join(".locks").join(&folder).join("gitcrew.lock"),
            folder: cache.join(folder),
            endpoint: http::parse_url(endpoint, "HF_ENDPOINT").map_err(SetupError)?,
            token: var(env, "HF_TOKEN").map(str::to_owned),
        })
    }

    pub(super) fn secrets(&self) -> Vec<String> {
        self.token
            .iter()
            .cloned()
            .chain(http::credentials(&self.endpoint))
            .collect()
    }

    pub(super) fn cached(&self, file: &str) -> Option<PathBuf> {
        self.entry("snapshots", file)
    }

    /// The file's path in the cache, downloaded if need be; `None` if the model has no such file.
    pub(super) async fn fetch(
        &self,
        file: &str,
        progress: Progress<'_>,
    ) -> Result<Option<PathBuf>, SetupError> {
        let settled = || self.cached(file).is_some() || self.entry(".no_exist", file).is_some();
        if self.offline || settled() {
            return Ok(self.cached(file));
        }
        let _lock = self
            .lock()
            .await
            .map_err(|error| self.explain(file, error.into()))?;
        let remote = Remote::new(&self.endpoint, self.token.as_deref())?;
        let mut tries = 0;
        // The process that held the lock may have downloaded the file already.
        while !settled() {
            tries += 1;
            match self.download(&remote, file, progress).await {
                Ok(()) => break,
                Err(Error::Passing(cause)) if tries < MAX_TRIES => {
                    tracing::warn!("downloading {file}: {cause}; trying again");
                    tokio::time::sleep(LOCK_POLL * tries * tries).await;
                }
                Err(error) => return Err(self.explain(file, error)),
            }
        }
        Ok(self.cached(file))
    }

    async fn download(
        &self,
        remote: &Remote<'_>,
        file: &str,
        progress: Progress<'_>,
    ) -> Result<(), Error> {
        let pinned = self.commit();
        let path = |revision: &str| format!("{}/resolve/{revision}/{file}", self.name);
        let mut found = remote.open(path("main"), 0).await?;
        // The files of one snapshot must come from one commit, even if `main` has moved on.
        if let (Some(pinned), Some(offer)) = (&pinned, &found)
            && pinned != NO_COMMIT
            && offer.commit.as_ref().is_some_and(|commit| commit != pinned)
        {
            found = remote.open(path(pinned), 0).await?;
        }
        let Some(offer) = found else {
            return Ok(());
        };
        let commit = pinned
            .or(offer.commit.clone())
            .unwrap_or(NO_COMMIT.to_owned());
        let snapshot = self.folder.join("snapshots").join(&commit);
        let (blobs, refs) = (self.folder.join("blobs"), self.folder.join("refs"));
        for folder in [&snapshot, &blobs, &refs] {
            fs::create_dir_all(folder)?;
        }
        let blob = remote.save(offer, &blobs, file, progress).await?;
        let link = snapshot.join(file);
        // A link may be left over from a blob that was deleted.
        let _ = fs::remove_file(&link);
        if std::os::unix::fs::symlink(Path::new("../../blobs").join(&blob), &link).is_err() {
            // Some file systems have no links.
            fs::rename(blobs.join(&blob), &link)?;
        }
        let draft = self.folder.join("main.gitcrew-part");
        fs::write(&draft, &commit)?;
        Ok(fs::rename(draft, refs.join("main"))?)
    }

    fn commit(&self) -> Option<String> {
        let text = fs::read_to_string(self.folder.join("refs/main")).ok()?;
        Some(text.trim().to_owned()).filter(|commit| is_plain_name(commit))
    }

    fn entry(&self, area: &str, file: &str) -> Option<PathBuf> {
        Some(self.folder.join(area).join(self.commit()?).join(file)).filter(|path| path.is_file())
    }

    /// Polls, because a blocking wait could not be cancelled. The lock is released if its process dies.
    async fn lock(&self) -> io::Result<File> {
        if let Some(folder) = self.lock.parent() {
            fs::create_dir_all(folder)?;
        }
        let file = File::options().create(true).append(true).open(&self.lock)?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL).await,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }

    fn explain(&self, file: &str, error: Error) -> SetupError {
        let advice = match &error {
            Error::Denied(_) => "Check the name; a gated or private model needs HF_TOKEN".into(),
            Error::Passing(_) => "Check the network, or set HF_ENDPOINT to a mirror".into(),
            Error::Disk(_) => format!("Check {}, or set HF_HOME", self.folder.display()),
        };
        let from = http::display(&self.endpoint);
        SetupError(format!(
            "can't download {file} of {} from {from}: {error}. {advice}",
            self.name
        ))
    }
}
