//! One agent's podman container.
//!
//! The container stops by itself when idle (`idle.sh`), even if its worker has died.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use super::folders::{self, Place};
use super::podman::{Podman, STARTING, unlockable};
use super::remote_supervisor::Launch;
use super::{Broken, PATIENCE, Run, bubblewrap, shell};
use crate::format::ids;
use crate::process::End;

/// The most working directories in one container. Each is a separate mount, made as the container starts. If
/// their parent were mounted instead, an agent could swap one for a symlink that the worker would follow.
pub(super) const MOST_WORK_DIRS: usize = 64;
pub(super) const WORK_DIRS: &str = "/agent/desks";

/// One agent's container, which may not be running.
pub(super) struct Container {
    pub(super) podman: Podman,
    agent: String,
    place: Place,
    /// Ends in a digest of the settings, so that changed settings get a new container.
    name: String,
}

impl Container {
    pub(super) fn new(podman: Podman, agent: &str, place: Place) -> Self {
        let settings = ids::digest(&format!("{:?}", podman.computers.0.config), 8);
        Self {
            name: format!("{}{settings}", podman.prefix_for(agent)),
            agent: agent.to_owned(),
            place,
            podman,
        }
    }

    pub(super) async fn launch(&self) -> Result<Launch, Broken> {
        let podman = &self.podman;
        let _turn = podman.turn().await?;
        podman.computers.0.has_containers.get_or_init(|| ());
        let own = podman.prefix_for(&self.agent);
        // An idle container may stop at any moment, so a listing could be stale. This signal checks
        // that it is running, and resets its idle timer.
        let revive = ["exec", &self.name, "/bin/sh", "-c", "kill -USR1 1"];
        if podman.call(&revive, PATIENCE).await?.end != End::Exited(0) {
            for name in podman.names("--all").await? {
                if name.starts_with(&own) {
                    podman.remove_unused(&name).await?;
                }
            }
            self.start().await?;
        }
        let users = podman.users(&self.name);
        let hold = File::create(&users).and_then(|file| file.lock_shared().map(|()| file));
        let mut command = podman.command()?;
        command.args(["exec", "--interactive", &self.name]);
        command.args(&shell::BOOT[..3]).arg("gitcrew-keeper");
        Ok(Launch {
            command,
            args: Vec::new(),
            hold: Some(hold.map_err(|error| unlockable(&users, &error))?),
        })
    }

    /// Fails if `run` needs a network or a mount that a running container can't be given.
    pub(super) fn allows(&self, run: &Run) -> Result<(), Broken> {
        if run.network && !self.podman.computers.0.config.network {
            return Err(Broken(
                "this program needs the network, which a container can't give to one program: set \
                 `network = true` under [computer], or use kind = \"bubblewrap\""
                    .to_owned(),
            ));
        }
        let shown = self.podman.check()?.1;
        for mount in &run.mounts {
            let path = mount.path.display();
            if mount.writable {
                return Err(Broken(format!(
                    "this program needs to write {path}, which a container can't give to one \
                     program: use kind = \"bubblewrap\" under [computer]"
                )));
            } else if !shown.iter().any(|shown| mount.path.starts_with(shown)) {
                return Err(Broken(format!(
                    "this program needs {path}: add it to `read_only` under [computer]"
                )));
            }
        }
        Ok(())
    }

    /// The command that starts a shell in the container, with `mark` in its environment.
    pub(super) fn shell(&self, mark: &str) -> Result<Command, Broken> {
        let mut command = self.podman.command()?;
        command.args(["exec", "--interactive", "--env", mark, &self.name]);
        command.args(shell::BOOT);
        Ok(command)
    }

    /// Removes the container unless a working directory is using it. Returns whether it was removed.
    pub(super) async fn remove(&self) -> Result<bool, Broken> {
        let _turn = self.podman.turn().await?;
        self.podman.remove_unused(&self.name).await
    }

    async fn start(&self) -> Result<(), Broken> {
        let (podman, config) = (&self.podman, &self.podman.computers.0.config);
        let network = podman.network();
        let exists = podman
            .call(&["network", "exists", &network], PATIENCE)
            .await?;
        if exists.end != End::Exited(0) {
            // Podman's name server would carry queries out of an internal network.
            let internal = format!("--internal={}", !config.network);
            podman
                .ask(&["network", "create", "--disable-dns", &internal, &network])
                .await?;
        }
        // Root in the container maps to the worker's user. Proxy settings are withheld, as they may
        // hold a password.
        let fixed = "run --detach --rm --user=0:0 --cap-drop=ALL --security-opt=no-new-privileges \
                     --http-proxy=false --env-host=false --log-driver=none --entrypoint=/bin/sh";
        let mut args: Vec<_> = fixed.split(' ').map(String::from).collect();
        args.extend([
            format!("--name={}", self.name),
            format!("--network={network}"),
        ]);
        args.push(format!(
            "--label=gitcrew.agent={}",
            folders::folder_name(&self.agent)
        ));
        args.push(format!(
            "--pids-limit={}",
            config.processes.map_or(-1, i64::from)
        ));
        if let Some(bytes) = config.memory_bytes {
            args.extend([
                format!("--memory={bytes}"),
                format!("--memory-swap={bytes}"),
            ]);
        }
        let volume = |from: &Path, to: &str| format!("--volume={}:{to}", from.display());
        args.push(volume(&self.place.home(), bubblewrap::HOME));
        for number in 0..MOST_WORK_DIRS {
            let slot = self.place.mounted().join(number.to_string());
            folders::private_folder(&slot)
                .map_err(|error| Broken(format!("can't make {}: {error}", slot.display())))?;
            args.push(volume(&slot, &format!("{WORK_DIRS}/{number}")));
        }
        for path in podman.check()?.1 {
            args.push(volume(&path, &format!("{}:ro", path.display())));
        }
        args.extend_from_slice(&podman.settings.run_options);
        let idle = podman.settings.idle.as_secs().max(1).to_string();
        let first = [
            "--",
            &podman.settings.image,
            "-c",
            include_str!("idle.sh"),
            "gitcrew-idle",
            &idle,
        ];
        let args: Vec<_> = args.iter().map(String::as_str).chain(first).collect();
        let started = podman.succeeded(podman.call(&args, STARTING).await?)?;
        // Without cgroups, podman ignores the limits and only prints a warning.
        let ignores = |line: &&str| {
            let line = line.to_lowercase();
            line.contains("limit")
                && !line.contains("swap")
                && (line.contains("ignored") || line.contains("discarded"))
        };
        if let Some(warning) = started.stderr.lines().find(ignores)
            && (config.memory_bytes.is_some() || config.processes.is_some())
        {
            podman.remove_unused(&self.name).await?;
            return Err(Broken(format!(
                "podman can't enforce limits here ({warning}): give it control groups, or set \
                 `memory` and `processes` under [computer] to \"unlimited\""
            )));
        }
        Ok(())
    }
}
