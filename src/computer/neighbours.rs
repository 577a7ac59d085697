//! Which agents have a computer on this machine, and where each one is.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use super::folders::{self, Place};
use super::{Broken, Computers};
use crate::config::computer::Kind;

/// The serialized fields are a stable API.
#[derive(Serialize)]
pub(crate) struct Neighbour {
    pub(crate) agent: String,
    /// `None` if the home is on an ssh host.
    pub(crate) home: Option<PathBuf>,
    /// The name of its container, while that is running.
    pub(crate) container: Option<String>,
    /// That container's address on the queue's network.
    pub(crate) address: Option<String>,
}

impl Computers {
    /// Every agent that has had a computer here, sorted by id.
    pub(crate) async fn list(&self) -> Result<Vec<Neighbour>, Broken> {
        let (root, kind) = (&self.0.host.root, &self.0.config.kind);
        let agents = Vec::from_iter(folders::agents(root));
        let mut running = match kind {
            Kind::Podman(settings) => self.podman(settings).addresses(&agents).await?,
            _ => BTreeMap::new(),
        };
        let describe = |agent: String| {
            let (container, address) = running.remove(&agent).unzip();
            let home = Place(root.join(folders::folder_name(&agent))).home();
            Neighbour {
                agent,
                home: (!matches!(kind, Kind::Ssh(_))).then_some(home),
                container,
                address,
            }
        };
        Ok(agents.into_iter().map(describe).collect())
    }
}
