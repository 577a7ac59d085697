//! Connects a sandbox that has no network to the gateway.
//!
//! The worker makes listening sockets inside the sandbox's own network, and accepts on them from outside. So
//! nothing of gitcrew's runs in the sandbox, and there is no route out of it.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, OnceLock};

use futures_util::future::join_all;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::namespace::Network;
use super::work_dir::Way;
use super::{Broken, Run, WorkDir};
use crate::gateway::{self, Api, Calls, Gateway};

/// The gateway's port in a sandbox's own network. It is above the ports that Linux hands out by itself.
const PORT: u16 = 61_080;
/// For each listener. Further connections wait, so that a sandbox can't use up the worker's files.
const MOST_CONNECTIONS: usize = 128;

/// Where a program finds its model.
#[derive(Clone)]
pub(crate) struct ModelDoor {
    pub(crate) api: Api,
    pub(crate) address: SocketAddr,
    /// On this machine's own loopback, for a program that shares this machine's network.
    listener: Option<Arc<TcpListener>>,
}

/// One program's way to the gateway.
pub(super) struct Door {
    gateway: Gateway,
    listener: Option<Arc<TcpListener>>,
}

pub(super) struct OpenDoor(Gateway, Vec<Entrance>);

/// A listener, with the host and port on this machine that it leads to, unless it leads to the gateway.
type Entrance = (Arc<TcpListener>, Option<(String, u16)>);

impl WorkDir {
    /// A new token and address for a program here to call a model with, and the calls that it makes.
    pub(crate) async fn model_door(&self) -> Result<(ModelDoor, Calls), Broken> {
        let (api, calls) = Api::new();
        let (mut address, mut listener) = (SocketAddr::from((Ipv4Addr::LOCALHOST, PORT)), None);
        if self.config().network {
            let bound = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
                .await
                .map_err(closed)?;
            address = bound.local_addr().map_err(closed)?;
            listener = Some(Arc::new(bound));
        }
        Ok((
            ModelDoor {
                api,
                address,
                listener,
            },
            calls,
        ))
    }

    /// `None` if the program has nothing to reach, or reaches everything by itself.
    pub(super) fn door(&self, run: &Run) -> Result<Option<Door>, Broken> {
        let mut gateway = Gateway {
            api: run.model.as_ref().map(|model| model.api.clone()),
            hosts: Arc::default(),
            refusals: self.refusals.clone(),
            address: run.model.as_ref().map(|model| model.address),
        };
        if run.network || self.config().network {
            let listener = run.model.as_ref().and_then(|model| model.listener.clone());
            return Ok(listener.is_some().then_some(Door { gateway, listener }));
        }
        gateway.hosts = Arc::new(self.config().allow_hosts.and(&run.allow_hosts));
        if gateway.hosts.is_empty() && gateway.api.is_none() {
            return Ok(None);
        }
        if !matches!(self.way, Way::Bubblewrap) {
            return Err(Broken(
                "this program needs some hosts, and only kind = \"bubblewrap\" can allow those and no others: use that kind, or set `network = true` under [computer]".to_owned(),
            ));
        }
        Ok(Some(Door {
            gateway,
            listener: None,
        }))
    }
}

impl Door {
    /// The variables that send a program's traffic to the gateway, added to `env`.
    pub(super) fn direct(&self, env: &mut BTreeMap<String, String>) {
        if self.listener.is_some() {
            return;
        }
        let proxy = format!("http://127.0.0.1:{PORT}");
        let own = "localhost,127.0.0.1,::1";
        for (name, value) in [
            ("HTTP_PROXY", &*proxy),
            ("HTTPS_PROXY", &proxy),
            ("NO_PROXY", own),
        ] {
            env.insert(name.to_owned(), value.to_owned());
            env.insert(name.to_lowercase(), value.to_owned());
        }
        // Yarn and Java's build tools ignore the usual variables.
        env.insert("YARN_HTTPS_PROXY".to_owned(), proxy);
        for name in ["MAVEN_OPTS", "GRADLE_OPTS"] {
            *env.entry(name.to_owned()).or_default() += &format!(
                " -Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={PORT} -Daether.connector.http.useSystemProperties=true"
            );
        }
    }

    /// Listens in the network of the sandbox that the process `bwrap` makes. It never resolves if none is made.
    pub(super) async fn open(self, bwrap: &OnceLock<u32>) -> Result<OpenDoor, Broken> {
        if let Some(listener) = self.listener {
            return Ok(OpenDoor(self.gateway, vec![(listener, None)]));
        }
        let network = Network::made_by(bwrap).await.map_err(closed)?;
        // A listed service on this machine's loopback is on the same port in the sandbox, for any protocol.
        let mut ports = BTreeMap::new();
        for (host, port) in self.gateway.hosts.on_loopback() {
            ports.insert(port, Some((host, port)));
        }
        ports.insert(PORT, None);
        let mut listeners = Vec::new();
        for (port, service) in ports {
            listeners.push((Arc::new(network.listen(port).map_err(closed)?), service));
        }
        Ok(OpenDoor(self.gateway, listeners))
    }
}

impl OpenDoor {
    /// Serves the sandbox. Dropping the future closes every connection.
    pub(super) async fn serve(self) -> Infallible {
        let Self(gateway, listeners) = &self;
        let accept = async |(listener, service): &Entrance| {
            let mut connections = JoinSet::new();
            loop {
                while connections.try_join_next().is_some() {}
                if connections.len() >= MOST_CONNECTIONS {
                    connections.join_next().await;
                }
                let Ok((stream, _)) = listener.accept().await else {
                    // The worker is out of files for now.
                    tokio::time::sleep(std::time::Duration::from_millis(100)).await;
                    continue;
                };
                let _ = stream.set_nodelay(true);
                match service.clone() {
                    Some((host, port)) => {
                        connections.spawn(gateway::forward_port(stream, host, port))
                    }
                    None => connections.spawn(gateway.clone().serve(stream)),
                };
            }
        };
        let mut accepting = Vec::new();
        for listener in listeners {
            accepting.push(accept(listener));
        }
        let _: Vec<Infallible> = join_all(accepting).await;
        std::future::pending().await
    }
}

fn closed(error: io::Error) -> Broken {
    Broken(format!(
        "the gateway can't listen in the sandbox ({error}): let the worker's user enter the namespaces that it makes, or set `network = true` under [computer]"
    ))
}
