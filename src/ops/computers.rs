//! Lists the agents' computers on this machine.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::computer::{Computers, Neighbour};
use crate::config::WorkerConfig;
use crate::queue::{Error, ErrorKind, Queue};

/// The serialized fields are a stable API.
#[derive(Serialize)]
pub(crate) struct Computer {
    #[serde(flatten)]
    pub(crate) place: Neighbour,
    pub(crate) alias: Option<String>,
}

/// `config` and `env` are the worker's, and say which kind of computer to ask.
pub(crate) async fn list(
    queue: &Queue,
    config: &WorkerConfig,
    env: &BTreeMap<String, String>,
) -> Result<Vec<Computer>, Error> {
    let Some(store) = queue.git() else {
        return Ok(Vec::new());
    };
    let listed = Computers::new(&config.computer, &store.folder.0, env)
        .list()
        .await;
    let listed = listed.map_err(|broken| Error::new(ErrorKind::Local, broken.0))?;
    let snapshot = queue.snapshot();
    let with_alias = |place: Neighbour| Computer {
        alias: (snapshot.team.role(&place.agent)).and_then(|role| role.alias.clone()),
        place,
    };
    Ok(listed.into_iter().map(with_alias).collect())
}
