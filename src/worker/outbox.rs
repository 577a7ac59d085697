//! Where a finished result waits, safe from a crash, until the remote has it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::model::document;
use crate::model::finished::{Finished, Verdict};
use crate::model::ids::{Instance, Token};
use crate::store::folder::{self, Folder};

const FORMAT_VERSION: u32 = 1;

#[async_trait]
pub(crate) trait Outbox: Send + Sync {
    async fn save(&self, finished: &Arc<Finished>) -> io::Result<()>;

    /// The remote has the result, or it is kept elsewhere.
    async fn remove(&self, token: &Token);

    /// Puts a result that the queue won't take where a person can find it. Says where.
    async fn keep(&self, finished: &Arc<Finished>, why: &str) -> io::Result<String>;

    /// Takes over the results of instances that used this state folder and are gone.
    async fn adopt(&self) -> Adopted;

    /// A dead instance's claims have been dealt with.
    async fn forget(&self, instance: &Instance);

    /// This instance is leaving and holds no claim.
    async fn retire(&self);
}

#[derive(Default)]
pub(crate) struct Adopted {
    pub(crate) results: Vec<Finished>,
    pub(crate) dead: Vec<Instance>,
    /// The claims whose results are in this state folder, whichever instance is delivering them.
    pub(crate) in_hand: BTreeSet<Token>,
}

/// `outbox/INSTANCE.lock` is held while that instance lives. Its results are
/// `outbox/INSTANCE.TOKEN.json`, with their output files under `outbox/TOKEN/`.
#[derive(Clone)]
pub(super) struct DiskOutbox {
    folder: Folder,
    dir: PathBuf,
    instance: Instance,
    _lock: Arc<File>,
}

#[derive(Serialize, Deserialize)]
struct Entry<T> {
    format_version: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    kept_because: Option<String>,
    attempt: T,
}

impl DiskOutbox {
    pub(super) fn open(folder: &Folder, instance: &Instance) -> io::Result<Self> {
        let dir = folder.make("outbox")?;
        // Locked before it has its name, so that nobody takes a newborn instance for a dead one.
        let unnamed = dir.join(format!("{instance}.new"));
        let lock = folder::try_lock(&unnamed, true)?
            .ok_or_else(|| io::Error::other("the instance's lock is taken"))?;
        fs::rename(&unnamed, dir.join(format!("{instance}.lock")))?;
        Ok(Self {
            folder: folder.clone(),
            dir,
            instance: instance.clone(),
            _lock: Arc::new(lock),
        })
    }

    fn record(&self, token: &Token) -> PathBuf {
        self.dir.join(format!("{}.{token}.json", self.instance))
    }

    async fn blocking<T: Send + 'static>(
        &self,
        act: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let this = self.clone();
        tokio::task::spawn_blocking(move || act(&this)).await?
    }

    fn names(&self) -> io::Result<impl Iterator<Item = String>> {
        Ok(fs::read_dir(&self.dir)?
            .flatten()
            .map(|entry| entry.file_name().to_string_lossy().into_owned()))
    }

    fn records_of(&self, instance: &str) -> io::Result<Vec<PathBuf>> {
        let prefix = format!("{instance}.");
        Ok(self
            .names()?
            .filter(|name| name.starts_with(&prefix) && name.ends_with(".json"))
            .map(|name| self.dir.join(name))
            .collect())
    }

    fn adopt_now(&self) -> io::Result<Adopted> {
        let mut adopted = Adopted::default();
        for name in self.names()? {
            let Some(instance) = name.strip_suffix(".lock") else {
                continue;
            };
            let Ok(Some(_held)) = folder::try_lock(&self.dir.join(&name), false) else {
                continue;
            };
            let mut is_clear = true;
            for path in self.records_of(instance)? {
                match self.read(&path).and_then(|finished| {
                    fs::rename(&path, self.record(&finished.token)).map(|()| finished)
                }) {
                    Ok(finished) => adopted.results.push(finished),
                    Err(error) if error.kind() == io::ErrorKind::Unsupported => is_clear = false,
                    Err(error) => {
                        let aside = path.with_extension("unreadable");
                        tracing::warn!(
                            "a saved result can't be read ({error}); it is now {}",
                            aside.display()
                        );
                        let _ = fs::rename(&path, aside);
                    }
                }
            }
            adopted
                .dead
                .extend(is_clear.then(|| Instance(instance.to_owned())));
        }
        let token = |name: String| {
            Some(Token(
                name.strip_suffix(".json")?.split_once('.')?.1.to_owned(),
            ))
        };
        adopted.in_hand = self.names()?.filter_map(token).collect();
        Ok(adopted)
    }

    fn read(&self, record: &Path) -> io::Result<Finished> {
        let bytes = fs::read(record)?;
        if serde_json::from_slice::<Entry<serde::de::IgnoredAny>>(&bytes)?.format_version
            > FORMAT_VERSION
        {
            return Err(io::Error::new(
                io::ErrorKind::Unsupported,
                "left for the newer gitcrew that saved it",
            ));
        }
        let mut finished = serde_json::from_slice::<Entry<Finished>>(&bytes)?.attempt;
        if let Verdict::Completed(product) = &mut finished.verdict {
            for (path, output) in &mut product.outputs {
                output.bytes =
                    fs::read(self.dir.join(&finished.token.0).join(path.as_str()))?.into();
            }
        }
        Ok(finished)
    }
}

/// The files go first and the record last, so a record that exists is complete.
fn write(
    finished: &Finished,
    kept_because: Option<String>,
    files: &Path,
    record: &Path,
) -> io::Result<()> {
    let write_synced = |path: &Path, bytes: &[u8]| {
        let mut file = File::create(path)?;
        file.write_all(bytes).and_then(|()| file.sync_all())
    };
    let parent = |path: &Path| path.parent().unwrap_or(path).to_owned();
    for (path, output) in finished
        .product()
        .into_iter()
        .flat_map(|product| &product.outputs)
    {
        let path = files.join(path.as_str());
        fs::create_dir_all(parent(&path))?;
        write_synced(&path, &output.bytes)?;
        File::open(parent(&path))?.sync_all()?;
    }
    let partial = record.with_extension("partial");
    fs::create_dir_all(parent(record))?;
    let entry = Entry {
        format_version: FORMAT_VERSION,
        kept_because,
        attempt: finished,
    };
    write_synced(&partial, &document::file_bytes(&entry))
        .inspect_err(|_| drop(fs::remove_file(&partial)))?;
    fs::rename(&partial, record)?;
    File::open(parent(record))?.sync_all()
}

#[async_trait]
impl Outbox for DiskOutbox {
    async fn save(&self, finished: &Arc<Finished>) -> io::Result<()> {
        let finished = finished.clone();
        self.blocking(move |this| {
            write(
                &finished,
                None,
                &this.dir.join(&finished.token.0),
                &this.record(&finished.token),
            )
        })
        .await
    }

    async fn remove(&self, token: &Token) {
        // A record that stays is only delivered again, which changes nothing.
        let _ = fs::remove_file(self.record(token));
        let _ = fs::remove_dir_all(self.dir.join(&token.0));
    }

    async fn keep(&self, finished: &Arc<Finished>, why: &str) -> io::Result<String> {
        let (finished, why) = (finished.clone(), why.to_owned());
        self.blocking(move |this| {
            let dir = this.folder.make("kept")?.join(format!(
                "{}-{}",
                crate::model::path::file_stem_for(&finished.id),
                finished.token
            ));
            write(
                &finished,
                Some(why),
                &dir.join("outputs"),
                &dir.join("result.json"),
            )?;
            Ok(dir.display().to_string())
        })
        .await
    }

    async fn adopt(&self) -> Adopted {
        self.blocking(Self::adopt_now)
            .await
            .unwrap_or_else(|error| {
                tracing::warn!("can't read the outbox {}: {error}", self.dir.display());
                Adopted::default()
            })
    }

    async fn forget(&self, instance: &Instance) {
        let _ = fs::remove_file(self.dir.join(format!("{instance}.lock")));
    }

    async fn retire(&self) {
        // The lock file is how the next worker finds any record that is still here.
        if self
            .records_of(&self.instance.0)
            .is_ok_and(|records| records.is_empty())
        {
            self.forget(&self.instance).await;
        }
    }
}
