//! Where a finished result waits, safe from a crash, until the remote has it.

use super::started::{Remains, StartLog};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::format::document;
use crate::format::finished::{Finished, Product, Verdict};
use crate::format::ids::{Instance, Token};
use crate::format::sync::lock;
use crate::store::folder::{self, Folder};

/// The part of the state folder for results that the queue didn't take.
pub(crate) const KEPT: &str = "kept";
/// A worker doesn't deliver records with a higher version, because it would drop their unknown fields.
const FORMAT_VERSION: u32 = 2;
/// A result up to this size, with no output file, may share a record with other results.
const SMALL_BYTES: usize = 16 * 1024;

#[async_trait]
pub(crate) trait Outbox: Send + Sync {
    /// Records that a claim's task is about to start. With `durably`, the record survives a power cut too.
    async fn begin(&self, token: &Token, durably: bool) -> io::Result<()>;

    async fn save(&self, finished: &Arc<Finished>) -> io::Result<()>;

    /// Deletes a saved result, once the remote has it or it is kept elsewhere.
    async fn remove(&self, token: &Token);

    /// Stores a result that the queue rejected where a person can find it. Returns that location.
    async fn keep(&self, finished: &Arc<Finished>, why: &str) -> io::Result<String>;

    /// Takes over the results of instances that used this state folder and are gone.
    async fn adopt(&self) -> Adopted;

    /// Removes a dead instance's lock and temporary folders, once its claims have been dealt with.
    async fn forget(&self, instance: &Instance);

    /// Removes this instance's lock, unless it still has saved results. Call it on exit, with no claim held.
    async fn retire(&self);
}

#[derive(Default)]
pub(crate) struct Adopted {
    pub(crate) results: Vec<Finished>,
    /// Each dead instance, with the claims that it had started, if that is known.
    pub(crate) dead: BTreeMap<Instance, Option<BTreeSet<Token>>>,
    /// The claims whose results are in this state folder, whichever instance is delivering them.
    pub(crate) in_hand: BTreeSet<Token>,
}

/// `outbox/INSTANCE.lock` is held while that instance lives, and lists what it has started. Its results are
/// `outbox/INSTANCE.TOKEN.json`, with their output files under `outbox/TOKEN/`. Small results that
/// finish together share a record, so that they need only one sync to disk.
#[derive(Clone)]
pub(super) struct DiskOutbox {
    folder: Folder,
    dir: PathBuf,
    instance: Instance,
    /// Also holds the lock.
    started: Arc<StartLog>,
    shared: Arc<Mutex<Shared>>,
    /// Held while a shared record is written. Results that finish meanwhile go into the next record.
    writing: Arc<tokio::sync::Mutex<()>>,
}

type Saved = oneshot::Sender<Result<(), String>>;

#[derive(Default)]
struct Shared {
    waiting: Vec<(Arc<Finished>, Saved)>,
    /// For each saved result, the token that its record is named by.
    records: HashMap<Token, Arc<Token>>,
}

#[derive(Serialize, Deserialize)]
struct Entry<T> {
    format_version: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    kept_because: Option<String>,
    attempt: T,
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    more: Vec<T>,
}

/// Whether a worker is using this folder of the state folder.
pub(crate) fn has_live_worker(folder: &Folder) -> bool {
    let files = fs::read_dir(folder.0.join("outbox"))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    files
        .filter(|file| file.extension().is_some_and(|it| it == "lock"))
        .any(|file| matches!(folder::try_lock(&file, false), Ok(None)))
}

impl DiskOutbox {
    pub(super) fn open(folder: &Folder, instance: &Instance) -> io::Result<Self> {
        let dir = folder.make("outbox")?;
        // Lock the file before renaming it to `.lock`, so that nobody mistakes a new instance for a dead one.
        let unnamed = dir.join(format!("{instance}.new"));
        let lock = folder::try_lock(&unnamed, true)?
            .ok_or_else(|| io::Error::other("the instance's lock is taken"))?;
        let started = Arc::new(StartLog::new(lock)?);
        fs::rename(&unnamed, dir.join(format!("{instance}.lock")))?;
        Ok(Self {
            folder: folder.clone(),
            dir,
            instance: instance.clone(),
            started,
            shared: Arc::default(),
            writing: Arc::default(),
        })
    }

    fn record(&self, token: &Token) -> PathBuf {
        self.dir.join(format!("{}.{token}.json", self.instance))
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        lock(&self.shared)
    }

    /// Notes that `tokens` are in the record named by the first.
    fn share<'a>(&self, tokens: impl Iterator<Item = &'a Token>) {
        let (mut shared, mut name) = (self.shared(), None);
        for token in tokens {
            let name = name.get_or_insert_with(|| Arc::new(token.clone()));
            shared.records.insert(token.clone(), name.clone());
        }
    }

    async fn write(&self, batch: Vec<Arc<Finished>>) -> io::Result<()> {
        self.blocking(move |this| {
            let (first, more) = (&batch[0], batch[1..].iter().map(AsRef::as_ref).collect());
            let entry = Entry {
                format_version: FORMAT_VERSION,
                kept_because: None,
                attempt: &**first,
                more,
            };
            write(
                &entry,
                &this.dir.join(&first.token.0),
                &this.record(&first.token),
            )?;
            this.share(batch.iter().map(|finished| &finished.token));
            batch
                .iter()
                .for_each(|finished| this.started.end(&finished.token));
            Ok(())
        })
        .await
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
            let mut started = Remains::read(&self.dir.join(&name)).map(|it| it.started);
            for path in self.records_of(instance)? {
                match self.read(&path).and_then(|batch| {
                    fs::rename(&path, self.record(&batch[0].token)).map(|()| batch)
                }) {
                    Ok(batch) => {
                        self.share(batch.iter().map(|finished| &finished.token));
                        adopted.results.extend(batch);
                    }
                    Err(error) if error.kind() == io::ErrorKind::Unsupported => is_clear = false,
                    Err(error) => {
                        let aside = path.with_extension("unreadable");
                        tracing::warn!(
                            "a saved result can't be read ({error}); it is now {}",
                            aside.display()
                        );
                        let _ = fs::rename(&path, aside);
                        started = None;
                    }
                }
            }
            adopted
                .dead
                .extend(is_clear.then(|| (Instance(instance.to_owned()), started)));
        }
        for name in self
            .names()?
            .filter(|name| name.ends_with(".json") && !adopted.dead.is_empty())
        {
            let named = name.split('.').nth(1).map(|token| Token(token.to_owned()));
            let entry = fs::read(self.dir.join(&name)).ok();
            let entry =
                entry.and_then(|bytes| serde_json::from_slice::<Entry<Finished>>(&bytes).ok());
            let more = entry.into_iter().flat_map(|entry| entry.more);
            adopted
                .in_hand
                .extend(more.map(|finished| finished.token).chain(named));
        }
        Ok(adopted)
    }

    fn read(&self, record: &Path) -> io::Result<Vec<Finished>> {
        let bytes = fs::read(record)?;
        if serde_json::from_slice::<Entry<serde::de::IgnoredAny>>(&bytes)?.format_version
            > FORMAT_VERSION
        {
            return Err(io::Error::new(
                io::ErrorKind::Unsupported,
                "left for the newer gitcrew that saved it",
            ));
        }
        let Entry {
            attempt: mut finished,
            more,
            ..
        } = serde_json::from_slice::<Entry<Finished>>(&bytes)?;
        if let Verdict::Completed(product) = &mut finished.verdict {
            for (path, output) in &mut product.outputs {
                output.bytes =
                    fs::read(self.dir.join(&finished.token.0).join(path.as_str()))?.into();
            }
        }
        Ok([finished].into_iter().chain(more).collect())
    }
}

/// The files go first and the record last, so a record that exists is complete.
fn write(entry: &Entry<&Finished>, files: &Path, record: &Path) -> io::Result<()> {
    let write_synced = |path: &Path, bytes: &[u8]| {
        let mut file = File::create(path)?;
        file.write_all(bytes).and_then(|()| file.sync_all())
    };
    let parent = |path: &Path| path.parent().unwrap_or(path).to_owned();
    for (path, output) in entry
        .attempt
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

    write_synced(&partial, &document::file_bytes(entry))
        .inspect_err(|_| drop(fs::remove_file(&partial)))?;
    fs::rename(&partial, record)?;
    File::open(parent(record))?.sync_all()
}

#[async_trait]
impl Outbox for DiskOutbox {
    async fn begin(&self, token: &Token, durably: bool) -> io::Result<()> {
        self.started.begin(token)?;
        match durably {
            true => self.blocking(|this| this.started.sync()).await,
            false => Ok(()),
        }
    }

    async fn save(&self, finished: &Arc<Finished>) -> io::Result<()> {
        let is_small = |product: &Product| {
            product.outputs.is_empty()
                && product.follow_ups.is_empty()
                && product.result.len() <= SMALL_BYTES
        };
        if finished.checkpoint.is_some() || !finished.product().is_none_or(is_small) {
            return self.write(vec![finished.clone()]).await;
        }
        let (done, saved) = oneshot::channel();
        self.shared().waiting.push((finished.clone(), done));
        let turn = self.writing.lock().await;
        let (batch, waiters): (Vec<_>, Vec<_>) = self.shared().waiting.drain(..).unzip();
        if !batch.is_empty() {
            let written = self.write(batch).await.map_err(|error| error.to_string());
            waiters
                .into_iter()
                .for_each(|waiter| drop(waiter.send(written.clone())));
        }
        drop(turn);
        saved
            .await
            .map_err(io::Error::other)?
            .map_err(io::Error::other)
    }

    async fn remove(&self, token: &Token) {
        let Some(name) = self.shared().records.remove(token) else {
            return;
        };
        // A record is deleted when its last result is removed. If that fails, the record is
        // delivered again, which is harmless.
        if let Some(name) = Arc::into_inner(name) {
            let _ = fs::remove_file(self.record(&name));
            let _ = fs::remove_dir_all(self.dir.join(&name.0));
        }
    }

    async fn keep(&self, finished: &Arc<Finished>, why: &str) -> io::Result<String> {
        let (finished, why) = (finished.clone(), why.to_owned());
        self.blocking(move |this| {
            let dir = this.folder.make(KEPT)?.join(format!(
                "{}-{}",
                crate::format::path::file_stem_for(&finished.id),
                finished.token
            ));
            let entry = Entry {
                format_version: FORMAT_VERSION,
                kept_because: Some(why),
                attempt: &*finished,
                more: Vec::new(),
            };
            write(&entry, &dir.join("outputs"), &dir.join("result.json"))?;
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
        let (lock_file, instance) = (self.dir.join(format!("{instance}.lock")), instance.clone());
        let forgotten = self.blocking(move |this| {
            // A live instance's attempts delete their own folders.
            let remains = Remains::read(&lock_file).filter(|_| instance != this.instance);
            remains.iter().for_each(|remains| remains.sweep(&instance));
            fs::remove_file(lock_file)
        });
        let _ = forgotten.await;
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
