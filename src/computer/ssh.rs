//! An account on another machine, reached by `ssh`, which holds a copy of each working directory.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::bubblewrap::{self, Sandbox};
use super::host::Host;
use super::remote_supervisor::Launch;
use super::{Broken, Computers, Mount, Run, folders, shell};
use crate::config::computer::SshConfig;
use crate::format::text;

/// Options that override the operator's. They come first, because ssh uses the first value that it sees.
const FIRM: &str = "-o BatchMode=yes -o ForwardAgent=no -o ClearAllForwardings=yes \
                    -o RemoteCommand=none -o GSSAPIDelegateCredentials=no";
const DEFAULTS: &str = "-o ConnectTimeout=30 -o ServerAliveInterval=15 -o LogLevel=ERROR -T -a -x";

pub(super) struct Account {
    computers: Computers,
    settings: SshConfig,
    agent: String,
    destination: String,
}

/// Where things are on the host.
pub(super) struct Layout {
    is_root: bool,
    login_home: PathBuf,
    home: PathBuf,
    slot: PathBuf,
}

impl Account {
    pub(super) fn new(
        computers: Computers,
        settings: &SshConfig,
        agent: &str,
    ) -> Result<Self, Broken> {
        let destination = destination(settings, agent).ok_or_else(|| {
            Broken(format!(
                "the agent id {agent:?} can't be part of an ssh `host`: use only letters, digits, \
                 _, - and ., starting with a letter or digit"
            ))
        })?;
        Ok(Self {
            computers,
            settings: settings.clone(),
            agent: agent.to_owned(),
            destination,
        })
    }

    pub(super) fn launch(&self, is_first: bool) -> Result<Launch, Broken> {
        let folder = &self.settings.folder;
        let mut args = vec![
            folder.strip_prefix("~/").unwrap_or(folder).to_owned(),
            folders::folder_name(&self.agent),
            is_first.to_string(),
        ];
        args.extend(bubblewrap::accounts());
        Ok(Launch {
            command: self.command("exec", shell::BOOT.map(String::from).into())?,
            args,
            hold: None,
        })
    }

    /// Parses what the supervisor of `work_dir` printed as it started.
    pub(super) fn layout(&self, greeting: &str, work_dir: &str) -> Result<Layout, Broken> {
        let [uid, login_home, folder] = greeting.lines().collect::<Vec<_>>()[..] else {
            return Err(self.broken("it didn't say where its folders are"));
        };
        Ok(Layout {
            is_root: uid == "0",
            login_home: login_home.into(),
            home: Path::new(folder).join("home"),
            slot: Path::new(folder).join("desks").join(work_dir),
        })
    }

    /// The working directory and the home, as programs see them.
    pub(super) fn paths(&self, layout: &Layout) -> (String, String) {
        if self.settings.bubblewrap {
            (bubblewrap::WORK_DIR.to_owned(), bubblewrap::HOME.to_owned())
        } else {
            let work_dir = layout.slot.join("desk");
            (
                work_dir.display().to_string(),
                layout.home.display().to_string(),
            )
        }
    }

    /// The command that starts a shell for `run` on the host, with `mark` in its environment.
    pub(super) fn shell(&self, layout: &Layout, mark: &str, run: &Run) -> Result<Command, Broken> {
        if let Some(Mount { path, .. }) = run.mounts.first() {
            return Err(Broken(format!(
                "this program needs {} of this machine, which an ssh host can't see: use \
                 kind = \"bubblewrap\" under [computer]",
                path.display()
            )));
        }
        let (config, mut words) = (&self.computers.0.config, vec![mark.to_owned()]);
        if self.settings.bubblewrap {
            let mount = |path: &PathBuf| Mount {
                path: path
                    .strip_prefix("~")
                    .map_or(path.clone(), |rest| layout.login_home.join(rest)),
                writable: false,
            };
            let mounts: Vec<_> = config.read_only.iter().map(mount).collect();
            let is_unsafe = |Mount { path, .. }: &&Mount| {
                layout.home.starts_with(path)
                    || layout.login_home.starts_with(path)
                    || path.starts_with("/tmp")
            };
            if let Some(Mount { path, .. }) = mounts.iter().find(is_unsafe) {
                return Err(Broken(format!(
                    "`read_only` under [computer] has {}, which holds homes or is under /tmp: name \
                     another folder",
                    path.display()
                )));
            }
            let sandbox = Sandbox {
                home: &layout.home,
                slot: &layout.slot,
                tmp: &layout.slot.join("tmp"),
                mounts: &mounts,
                network: config.network || run.network,
                as_root: layout.is_root,
            };
            words.push("bwrap".to_owned());
            words.extend(
                sandbox
                    .args()
                    .iter()
                    .map(|arg| arg.to_string_lossy().into_owned()),
            );
        }
        words.extend(shell::BOOT.map(String::from));
        self.command("exec env -i \"PATH=$PATH\"", words)
    }

    pub(super) fn broken(&self, why: &str) -> Broken {
        let to = &self.destination;
        let also = if self.settings.bubblewrap {
            ", and that bwrap works there"
        } else {
            ""
        };
        Broken(format!(
            "the computer at {to} failed: {why}; check that `ssh {to} true` needs no answer{also}"
        ))
    }

    /// An `ssh` command that has the account's login shell run `start`, followed by `words`, each quoted.
    fn command(&self, start: &str, words: Vec<String>) -> Result<Command, Broken> {
        let host = &self.computers.0.host;
        let mut command = Command::new(check(host)?);
        command.args(FIRM.split(' ')).args(&self.settings.options);
        if let Some(port) = self.settings.port {
            command.args(["-p", &port.to_string()]);
        }
        if let Some(identity) = &self.settings.identity {
            command
                .args(["-o", "IdentitiesOnly=yes", "-i"])
                .arg(host.expand(identity));
        }
        let quoted: Vec<_> = words.iter().map(|word| text::shell_quoted(word)).collect();
        command
            .args(DEFAULTS.split(' '))
            .args(["--", &self.destination]);
        command.arg(format!("{start} {}", quoted.join(" ")));
        Ok(command)
    }
}

/// Finds `ssh`.
pub(super) fn check(host: &Host) -> Result<PathBuf, Broken> {
    let advice =
        "ssh isn't on the PATH: install OpenSSH, or choose another `kind` under [computer]";
    host.find("ssh").ok_or_else(|| Broken(advice.to_owned()))
}

/// The ssh destination, with `{agent}` filled in. `None` if the id is needed there but could name
/// another account, host or option.
fn destination(settings: &SshConfig, agent: &str) -> Option<String> {
    let is_plain = agent.starts_with(|c: char| c.is_ascii_alphanumeric())
        && agent
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    (is_plain || !settings.host.contains("{agent}"))
        .then(|| settings.host.replace("{agent}", agent))
}
