//! A fresh folder for one attempt, on its agent's computer.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use cap_std::fs::Dir;
use tokio_util::sync::CancellationToken;

use super::container::{self, Container};
use super::folders::{self, Place, Slot};
use super::remote_kind::RemoteKind;
use super::remote_supervisor::RemoteSupervisor;
use super::ssh::{Account, Layout};
use super::sync::WorkDirSync;
use super::{Broken, Computers, Neighbour, bubblewrap, describe};
use crate::config::computer::{ComputerConfig, Kind};
use crate::format::sync::lock;
use crate::format::text;
use crate::gateway::Refusals;

/// The most working directories for one agent, which is more than a worker has slots.
const MOST_WORK_DIRS: usize = 65_536;
/// How many neighbours a model is told of.
const MOST_NEIGHBOURS: usize = 200;

/// A fresh folder for one attempt, on its agent's computer. Dropping it removes the folder.
pub(crate) struct WorkDir {
    pub(super) computers: Computers,
    pub(super) agent: String,
    pub(super) place: Place,
    /// Shared with the programs that are still being ended.
    pub(super) slot: Arc<Slot>,
    pub(super) way: Way,
    /// Variables for every program that runs here, unless the operator sets them too.
    pub(crate) env: BTreeMap<String, String>,
    /// The hosts that the gateway has refused to programs here.
    pub(crate) refusals: Refusals,
    folder: PathBuf,
    path: String,
    home: String,
    /// Cancelled, and replaced, by a reboot.
    power: Mutex<CancellationToken>,
}

/// How programs are started on the computer.
pub(super) enum Way {
    Bubblewrap,
    Folder,
    Podman(Arc<Container>, RemoteSupervisor),
    Ssh(Box<Remote>),
}

pub(super) struct Remote {
    pub(super) account: Arc<Account>,
    pub(super) supervisor: RemoteSupervisor,
    pub(super) layout: Layout,
    sync: tokio::sync::Mutex<WorkDirSync>,
}

impl WorkDir {
    pub(super) async fn open(computers: Computers, agent: &str) -> Result<Self, Broken> {
        let (shared, name) = (computers.0.clone(), agent.to_owned());
        let made = tokio::task::spawn_blocking(move || {
            let place = Place::make(&shared.host.root, &name)?;
            let (slot, folder);
            if let Kind::Podman(_) = shared.config.kind {
                slot = Slot::take(&place.mounted(), container::MOST_WORK_DIRS)?;
                folder = slot.folder.clone();
            } else {
                slot = Slot::take(&place.work_dirs(), MOST_WORK_DIRS)?;
                folder = slot.folder.join("desk");
                folders::private_folder(&folder)?;
            }
            Ok((place, Arc::new(slot), folder))
        });
        let made = made
            .await
            .unwrap_or_else(|error| Err(io::Error::other(error)));
        let (place, slot, folder) = made.map_err(|error| {
            let root = computers.0.host.root.display();
            Broken(format!("can't make a desk under {root}: {error}"))
        })?;
        let inside = |path: String| (path, bubblewrap::HOME.to_owned());
        let (way, (path, home)) = match &computers.0.config.kind {
            Kind::Bubblewrap => (Way::Bubblewrap, inside(bubblewrap::WORK_DIR.to_owned())),
            Kind::Folder => (
                Way::Folder,
                (
                    folder.display().to_string(),
                    place.home().display().to_string(),
                ),
            ),
            Kind::Podman(settings) => {
                let container = Arc::new(Container::new(
                    computers.podman(settings),
                    agent,
                    place.clone(),
                ));
                let supervisor =
                    RemoteSupervisor::new(RemoteKind::Container(container.clone()), slot.clone());
                let number = folder.file_name().unwrap_or_default().display();
                (
                    Way::Podman(container, supervisor),
                    inside(format!("{}/{number}", container::WORK_DIRS)),
                )
            }
            Kind::Ssh(settings) => {
                let account = Arc::new(Account::new(computers.clone(), settings, agent)?);
                let supervisor =
                    RemoteSupervisor::new(RemoteKind::Account(account.clone()), slot.clone());
                let layout = account.layout(&supervisor.wake().await?, supervisor.work_dir())?;
                let paths = account.paths(&layout);
                let sync = tokio::sync::Mutex::default();
                (
                    Way::Ssh(Box::new(Remote {
                        account,
                        supervisor,
                        layout,
                        sync,
                    })),
                    paths,
                )
            }
        };
        Ok(Self {
            computers,
            agent: agent.to_owned(),
            place,
            slot,
            way,
            folder,
            path,
            home,
            env: BTreeMap::new(),
            refusals: Refusals::default(),
            power: Mutex::default(),
        })
    }

    /// The folder on this machine. A model may have put symlinks in it, so use [`Self::files`]
    /// unless the code that reads the folder follows no symlink.
    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// A handle on the local folder, which no path or symlink can escape.
    pub(crate) fn files(&self) -> io::Result<Dir> {
        folders::open(&self.folder)
    }

    /// A handle on the agent's home, which no path or symlink can escape. `None` if it is on another machine.
    pub(crate) fn home_files(&self) -> Option<io::Result<Dir>> {
        (!self.is_remote()).then(|| folders::open(&self.place.home()))
    }

    /// The folder's path as programs on the computer see it.
    pub(crate) fn path(&self) -> &str {
        &self.path
    }

    /// The agent's home as programs on the computer see it.
    pub(crate) fn home(&self) -> &str {
        &self.home
    }

    /// As [`Computers::can_run`].
    pub(crate) fn can_run(&self) -> Result<(), Broken> {
        self.computers.can_run()
    }

    /// Whether programs work on a copy of the folder, on another machine.
    pub(crate) fn is_remote(&self) -> bool {
        matches!(self.way, Way::Ssh(_))
    }

    /// Whether programs are kept from the worker's own files.
    pub(crate) fn is_sandboxed(&self) -> bool {
        self.config().kind != Kind::Folder
    }

    /// Makes the computer's copy of the folder the same as this machine's. Only a remote computer has a copy.
    pub(crate) async fn upload(&self) -> Result<(), Broken> {
        let Way::Ssh(remote) = &self.way else {
            return Ok(());
        };
        let mut sync = remote.sync.lock().await;
        sync.upload(self, &remote.supervisor).await
    }

    /// Makes this machine's folder the same as the computer's copy.
    pub(crate) async fn download(&self) -> Result<(), super::Uncopied> {
        let Way::Ssh(remote) = &self.way else {
            return Ok(());
        };
        let mut sync = remote.sync.lock().await;
        sync.download(self, &remote.supervisor).await
    }

    /// For a model to read: the kind of computer, its folders, network and limits.
    pub(crate) async fn status(&self) -> Result<String, Broken> {
        let status = describe::status(self.config(), &self.home, &self.path);
        Ok(match self.computers.can_run() {
            Ok(()) => status,
            Err(_) => format!("{status}\nIt can't run programs until its operator sets it up."),
        })
    }

    /// Kills every program still running in this working directory, and restarts the computer if no
    /// other working directory is using it. The home and the working directory keep their files.
    pub(crate) async fn reboot(&self) -> Result<String, Broken> {
        std::mem::take(&mut *lock(&self.power)).cancel();
        let mut more = "";
        match &self.way {
            Way::Bubblewrap | Way::Folder => {}
            Way::Ssh(remote) => remote.supervisor.end("").await?,
            Way::Podman(container, supervisor) => {
                supervisor.dismiss().await;
                more = match container.remove().await? {
                    true => " and restarted the computer",
                    false => " but kept the computer running for another task",
                };
                supervisor.wake().await?;
                // The previous supervisor may have been killed before it could kill the programs.
                supervisor.end("").await?;
            }
        }
        Ok(format!(
            "Ended this task's programs{more}. Your home and working folder are as they were."
        ))
    }

    /// For a model to read: the other agents' computers, with an address for each that it can reach.
    pub(crate) async fn neighbours(&self) -> Result<String, Broken> {
        let mut others = self.computers.list().await?;
        others.retain(|other| other.agent != self.agent);
        others.truncate(MOST_NEIGHBOURS);
        if others.is_empty() {
            return Ok("No other agent has a computer here.".to_owned());
        }
        let otherwise = match &self.way {
            Way::Podman(..) => "not running",
            _ => "no address",
        };
        let line = |other: &Neighbour| {
            let address = other.address.as_deref().unwrap_or(otherwise);
            format!("{}: {address}", text::one_line(&other.agent))
        };
        Ok(others.iter().map(line).collect::<Vec<_>>().join("\n"))
    }

    pub(super) fn supervisor(&self) -> Option<&RemoteSupervisor> {
        match &self.way {
            Way::Bubblewrap | Way::Folder => None,
            Way::Podman(_, supervisor) => Some(supervisor),
            Way::Ssh(remote) => Some(&remote.supervisor),
        }
    }

    pub(super) fn config(&self) -> &ComputerConfig {
        &self.computers.0.config
    }

    /// A token that is cancelled by the next reboot, or when the working directory is dropped.
    pub(super) fn power(&self) -> CancellationToken {
        let power = lock(&self.power);
        power.child_token()
    }
}

impl Drop for WorkDir {
    fn drop(&mut self) {
        lock(&self.power).cancel();
        let _ = self.slot.awaited.set(self.computers.0.tidying.subscribe());
        // Renaming makes the folder vanish at once, however long deleting it takes. A container's
        // mount must stay.
        if self.folder != self.slot.folder {
            let _ = std::fs::rename(&self.folder, self.slot.folder.join("closed"));
        }
    }
}
