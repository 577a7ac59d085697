//! A fresh folder for one attempt, on its agent's computer.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use cap_std::fs::Dir;
use tokio_util::sync::CancellationToken;

use super::folders::{self, Place, Slot};
use super::{Broken, Computers, bubblewrap, describe};
use crate::config::computer::{ComputerConfig, Kind};
use crate::model::text;

/// More than a worker has slots.
const MOST_DESKS: usize = 65_536;
/// How many neighbours a model is told of.
const MOST_NEIGHBOURS: usize = 200;

/// A fresh folder for one attempt, on its agent's computer. Dropping it removes the folder.
pub(crate) struct Desk {
    pub(super) computers: Computers,
    pub(super) agent: String,
    pub(super) place: Place,
    /// Shared with the programs that are still being ended.
    pub(super) slot: Arc<Slot>,
    folder: PathBuf,
    path: String,
    home: String,
    /// Cancelled, and replaced, by a reboot.
    power: Mutex<CancellationToken>,
}

impl Desk {
    pub(super) async fn open(computers: Computers, agent: &str) -> Result<Self, Broken> {
        let (root, name) = (computers.0.host.root.clone(), agent.to_owned());
        let made = tokio::task::spawn_blocking(move || {
            let place = Place::make(&root, &name)?;
            let slot = Slot::take(&place.desks(), MOST_DESKS)?;
            let folder = slot.folder.join("desk");
            folders::private_folder(&folder)?;
            Ok((place, slot, folder))
        });
        let made = made
            .await
            .unwrap_or_else(|error| Err(io::Error::other(error)));
        let (place, slot, folder) = made.map_err(|error| {
            let root = computers.0.host.root.display();
            Broken(format!("can't make a desk under {root}: {error}"))
        })?;
        let (path, home) = match &computers.0.config.kind {
            Kind::Bubblewrap => (bubblewrap::DESK.to_owned(), bubblewrap::HOME.to_owned()),
            Kind::Folder => (
                folder.display().to_string(),
                place.home().display().to_string(),
            ),
        };
        Ok(Self {
            computers,
            agent: agent.to_owned(),
            place,
            slot: Arc::new(slot),
            folder,
            path,
            home,
            power: Mutex::default(),
        })
    }

    /// The folder on this machine. Whatever is in it may have been put there by a model, links
    /// included, so go through [`Self::files`] unless the code that reads it follows no link.
    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// The folder on this machine, from which no path or link leads out.
    pub(crate) fn files(&self) -> io::Result<Dir> {
        folders::open(&self.folder)
    }

    /// The agent's home, from which no path or link leads out. `None` if it is on another machine.
    pub(crate) fn home_files(&self) -> Option<io::Result<Dir>> {
        (!self.is_remote()).then(|| folders::open(&self.place.home()))
    }

    /// The folder's path as programs at the desk see it.
    pub(crate) fn path(&self) -> &str {
        &self.path
    }

    /// The agent's home as programs at the desk see it.
    pub(crate) fn home(&self) -> &str {
        &self.home
    }

    /// As [`Computers::can_run`].
    pub(crate) fn can_run(&self) -> Result<(), Broken> {
        self.computers.can_run()
    }

    /// Whether programs work on a copy of the folder, on another machine.
    pub(crate) fn is_remote(&self) -> bool {
        false
    }

    /// Whether programs are kept from the worker's own files.
    pub(crate) fn is_sandboxed(&self) -> bool {
        self.config().kind != Kind::Folder
    }

    /// Makes the computer's copy of the folder the same as this machine's. Only a remote computer has a copy.
    pub(crate) async fn upload(&self) -> Result<(), Broken> {
        Ok(())
    }

    /// Makes this machine's folder the same as the computer's copy.
    pub(crate) async fn download(&self) -> Result<(), Broken> {
        Ok(())
    }

    /// For a model to read: the kind of computer, its folders, network and limits.
    pub(crate) async fn status(&self) -> Result<String, Broken> {
        let status = describe::status(self.config(), &self.home, &self.path);
        Ok(match self.computers.can_run() {
            Ok(()) => status,
            Err(_) => format!("{status}\nIt can't run programs until its operator sets it up."),
        })
    }

    /// Ends every program that this desk left running, and restarts the computer if no other desk is
    /// using it. The home and the desk's folder stay.
    pub(crate) async fn reboot(&self) -> Result<String, Broken> {
        std::mem::take(&mut *self.power.lock().unwrap_or_else(PoisonError::into_inner)).cancel();
        Ok("Ended this task's programs. Your home and working folder are as they were.".to_owned())
    }

    /// For a model to read: the other agents' computers, with an address for each that it can reach.
    pub(crate) async fn neighbours(&self) -> Result<String, Broken> {
        let others = Place::all(&self.computers.0.host.root).into_iter();
        let lines: Vec<_> = others
            .filter(|(agent, _)| *agent != self.agent)
            .take(MOST_NEIGHBOURS)
            .map(|(agent, _)| format!("{}: no address", text::one_line(&agent)))
            .collect();
        Ok(if lines.is_empty() {
            "No other agent has a computer here.".to_owned()
        } else {
            lines.join("\n")
        })
    }

    pub(super) fn config(&self) -> &ComputerConfig {
        &self.computers.0.config
    }

    /// Cancelled by the next reboot, or when the desk is dropped.
    pub(super) fn power(&self) -> CancellationToken {
        let power = self.power.lock().unwrap_or_else(PoisonError::into_inner);
        power.child_token()
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        self.power
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner)
            .cancel();
        let _ = self.slot.awaited.set(self.computers.0.tidying.subscribe());
        // Gone at once, however long it takes to delete.
        let _ = std::fs::rename(&self.folder, self.slot.folder.join("closed"));
    }
}
