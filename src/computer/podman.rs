//! One queue's podman containers, and the network that they share.

use std::collections::BTreeMap;
use std::fs::File;
use std::future::pending;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::{Broken, Computers, PATIENCE, complaint};
use crate::config::computer::PodmanConfig;
use crate::format::ids;
use crate::process::{self, End, Job, Output};
use crate::store::folder::try_lock;

/// Starting a container may mean pulling its image.
pub(super) const STARTING: Duration = Duration::from_secs(900);

/// One queue's containers.
#[derive(Clone)]
pub(super) struct Podman {
    pub(super) computers: Computers,
    pub(super) settings: PodmanConfig,
}

impl Podman {
    /// Finds `podman`, and the operator's `read_only` paths.
    pub(super) fn check(&self) -> Result<(PathBuf, Vec<PathBuf>), Broken> {
        let (config, host) = (&self.computers.0.config, &self.computers.0.host);
        let advice =
            "podman isn't on the PATH: install it, or choose another `kind` under [computer]";
        let program = host
            .find("podman")
            .ok_or_else(|| Broken(advice.to_owned()))?;
        Ok((program, host.shown(&config.read_only)?))
    }

    /// The container and the address of each of `agents` that is running on our network.
    pub(super) async fn addresses(
        &self,
        agents: &[String],
    ) -> Result<BTreeMap<String, (String, String)>, Broken> {
        let filter = format!("--filter=network={}", self.network());
        let (running, mut found) = (self.names(&filter).await?, BTreeMap::new());
        let format = "--format={{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}";
        for agent in agents {
            // The container may have stopped since it was listed.
            if let Some(name) = running
                .iter()
                .find(|name| name.starts_with(&self.prefix_for(agent)))
                && let Ok(address) = self.ask(&["container", "inspect", format, name]).await
                && !address.trim().is_empty()
            {
                found.insert(agent.clone(), (name.clone(), address.trim().to_owned()));
            }
        }
        Ok(found)
    }

    /// Removes the queue's containers that no working directory is using, and the network once it is empty.
    pub(super) async fn shut_down(&self) -> Result<(), Broken> {
        let _turn = self.turn().await?;
        for name in self.names("--all").await? {
            self.remove_unused(&name).await?;
        }
        self.call(&["network", "rm", &self.network()], PATIENCE)
            .await
            .map(drop)
    }

    pub(super) fn broken(&self, why: &str) -> Broken {
        Broken(format!(
            "podman failed: {why}; check `image`, `options` and `run_options` under [computer]"
        ))
    }

    fn root(&self) -> &Path {
        &self.computers.0.host.root
    }

    fn prefix(&self) -> String {
        format!(
            "gitcrew-{}-",
            ids::digest(&self.root().to_string_lossy(), 10)
        )
    }

    pub(super) fn prefix_for(&self, agent: &str) -> String {
        format!("{}{}-", self.prefix(), ids::digest(agent, 10))
    }

    pub(super) fn network(&self) -> String {
        let is_open = self.computers.0.config.network;
        format!(
            "{}{}",
            self.prefix(),
            if is_open { "open" } else { "internal" }
        )
    }

    /// Takes the lock that lets one worker at a time start or remove the queue's containers.
    pub(super) async fn turn(&self) -> Result<File, Broken> {
        let (file, began) = (self.root().join(".podman.lock"), std::time::Instant::now());
        while began.elapsed() < STARTING {
            match try_lock(&file, true).map_err(|error| unlockable(&file, &error))? {
                Some(lock) => return Ok(lock),
                None => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
        Err(self.broken("another worker is taking too long to start a container"))
    }

    /// The file on which each working directory that uses the container holds a shared lock.
    pub(super) fn users(&self, name: &str) -> PathBuf {
        self.root().join(format!(".{name}.lock"))
    }

    /// Removes the container if it is unused, and returns whether it was. The caller holds [`Self::turn`].
    pub(super) async fn remove_unused(&self, name: &str) -> Result<bool, Broken> {
        let users = self.users(name);
        let Some(_held) = try_lock(&users, true).map_err(|error| unlockable(&users, &error))?
        else {
            return Ok(false);
        };
        self.ask(&["rm", "--force", "--ignore", "--time=0", name])
            .await?;
        let _ = std::fs::remove_file(users);
        Ok(true)
    }

    /// The queue's containers among those that `podman ps` lists with `flag`.
    pub(super) async fn names(&self, flag: &str) -> Result<Vec<String>, Broken> {
        let listed = self.ask(&["ps", flag, "--format={{.Names}}"]).await?;
        let ours = listed
            .lines()
            .filter(|name| name.starts_with(&self.prefix()));
        Ok(ours.map(String::from).collect())
    }

    pub(super) fn command(&self) -> Result<Command, Broken> {
        let mut command = Command::new(self.check()?.0);
        command.args(&self.settings.options);
        Ok(command)
    }

    pub(super) async fn ask(&self, args: &[&str]) -> Result<String, Broken> {
        let output = self.succeeded(self.call(args, PATIENCE).await?)?;
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    pub(super) async fn call(&self, args: &[&str], deadline: Duration) -> Result<Output, Broken> {
        let mut command = self.command()?;
        command.args(args);
        let job = Job {
            command,
            stdin: None,
            deadline,
            max_stdout_bytes: 4 << 20,
            // A container outlasts the call that starts it.
            leave_nothing: false,
        };
        let output = process::run(job, pending()).await;
        output.map_err(|error| self.broken(&error.to_string()))
    }

    pub(super) fn succeeded(&self, output: Output) -> Result<Output, Broken> {
        match output.end {
            End::Exited(0) => Ok(output),
            _ => Err(self.broken(&complaint(&output))),
        }
    }
}

pub(super) fn unlockable(file: &Path, error: &std::io::Error) -> Broken {
    Broken(format!("can't lock {}: {error}", file.display()))
}
