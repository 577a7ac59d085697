//! `[computer]` in `worker.toml`: where a model's commands run.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::http::hosts::Hosts;

const DEFAULT_MEMORY_BYTES: u64 = 4 << 30;
const DEFAULT_PROCESSES: u32 = 1024;
const DEFAULT_IDLE: Duration = Duration::from_secs(300);
const DEFAULT_REMOTE_FOLDER: &str = "~/.gitcrew/computers";
/// Lower limits would leave no room for the shell that starts a program.
const MIN_MEMORY_BYTES: u64 = 16 << 20;
const MIN_PROCESSES: u32 = 16;

/// Holds only what its kind can enforce: anything else is refused as it is read.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "Written")]
#[schemars(with = "Written")]
pub(crate) struct ComputerConfig {
    pub(crate) kind: Kind,
    pub(crate) network: bool,
    /// What programs reach through the gateway while `network` is off.
    pub(crate) allow_hosts: Hosts,
    pub(crate) memory_bytes: Option<u64>,
    /// Threads count too.
    pub(crate) processes: Option<u32>,
    /// Absolute, or starting with `~`.
    pub(crate) read_only: Vec<PathBuf>,
    pub(crate) env: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kind {
    Bubblewrap,
    Podman(PodmanConfig),
    Ssh(SshConfig),
    Folder,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PodmanConfig {
    pub(crate) image: String,
    pub(crate) idle: Duration,
    /// Arguments that come before every podman command.
    pub(crate) options: Vec<String>,
    pub(crate) run_options: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SshConfig {
    /// `{agent}` stands for the agent's id.
    pub(crate) host: String,
    pub(crate) port: Option<u16>,
    pub(crate) identity: Option<PathBuf>,
    pub(crate) options: Vec<String>,
    /// The folder on the host that holds a subfolder for each agent.
    pub(crate) folder: String,
    /// Whether programs run in a sandbox there.
    pub(crate) bubblewrap: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum KindName {
    #[default]
    Bubblewrap,
    Podman,
    Ssh,
    Folder,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Written {
    /// By default bubblewrap. folder is no sandbox at all.
    kind: KindName,
    /// Whether programs can open any connection. By default false.
    network: Option<bool>,
    /// For bubblewrap: the hosts that programs reach while network is off, such as github.com, *.example.com,
    /// localhost:5432, a registry's name such as pypi, or registries for all of those.
    #[serde(deserialize_with = "super::names")]
    #[schemars(with = "Option<super::schema::Names>")]
    allow_hosts: Vec<String>,
    /// A size such as 512M, or unlimited. By default 4G.
    memory: Option<Limit>,
    /// Processes and threads, or unlimited. By default 1024.
    processes: Option<Limit>,
    /// More of the host's files and folders.
    #[schemars(inner(pattern(r"^[/~]")))]
    read_only: Vec<PathBuf>,
    /// Variables for every program. Agents can read them.
    env: BTreeMap<String, String>,
    /// For podman: an image that has /bin/sh.
    image: Option<String>,
    /// For podman: how long an unused container stays. By default 5m.
    #[serde(deserialize_with = "super::span")]
    #[schemars(with = "Option<super::schema::Span>")]
    idle: Option<Duration>,
    /// For podman or ssh: arguments for each of its commands.
    options: Option<Vec<String>>,
    /// For podman: arguments for `podman run`.
    run_options: Option<Vec<String>>,
    /// For ssh: as in {agent}@lab.
    host: Option<String>,
    /// For ssh: the port.
    port: Option<u16>,
    /// For ssh: the private key's file.
    identity: Option<PathBuf>,
    /// For ssh: holds a folder for each agent. By default ~/.gitcrew/computers.
    folder: Option<String>,
    /// For ssh: whether programs run in a sandbox there.
    bubblewrap: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a number, a size or \"unlimited\"")]
enum Limit {
    Number(#[schemars(range(min = 16))] u64),
    Text(String),
}

impl Default for ComputerConfig {
    fn default() -> Self {
        Self {
            kind: Kind::Bubblewrap,
            network: false,
            allow_hosts: Hosts::default(),
            memory_bytes: Some(DEFAULT_MEMORY_BYTES),
            processes: Some(DEFAULT_PROCESSES),
            read_only: Vec::new(),
            env: BTreeMap::new(),
        }
    }
}

impl TryFrom<Written> for ComputerConfig {
    type Error = String;

    fn try_from(mut written: Written) -> Result<Self, String> {
        let kind = written.kind()?;
        let (walled, limited) = match &kind {
            Kind::Bubblewrap | Kind::Podman(_) => (true, true),
            Kind::Ssh(ssh) => (ssh.bubblewrap, false),
            Kind::Folder => (false, false),
        };
        let beyond = [
            ("network = false", !walled && written.network == Some(false)),
            ("read_only", !walled && !written.read_only.is_empty()),
            ("memory", !limited && written.memory.is_some()),
            ("processes", !limited && written.processes.is_some()),
        ];
        if let Some((setting, _)) = beyond.iter().find(|(_, is_beyond)| *is_beyond) {
            return Err(format!(
                "this kind of computer can't enforce `{setting}`: remove the setting, or use \
                 kind = \"bubblewrap\" or \"podman\""
            ));
        }
        if !written.allow_hosts.is_empty()
            && (kind != Kind::Bubblewrap || written.network == Some(true))
        {
            return Err("`allow_hosts` would limit nothing here: it needs kind = \"bubblewrap\", without `network = true`".to_owned());
        }
        let is_vague = |path: &&PathBuf| !path.is_absolute() && !path.starts_with("~");
        if let Some(path) = written.read_only.iter().find(is_vague) {
            return Err(format!(
                "`read_only` has {path:?}: give a path that starts with / or ~/"
            ));
        }
        check_variables(&written.env)?;
        Ok(Self {
            kind,
            network: written.network.unwrap_or(!walled),
            allow_hosts: Hosts::allowed(&written.allow_hosts)?,
            memory_bytes: memory(written.memory)?.filter(|_| limited),
            processes: processes(written.processes)?.filter(|_| limited),
            read_only: written.read_only,
            env: written.env,
        })
    }
}

impl Written {
    /// Takes the settings of the chosen kind, and refuses those of any other.
    fn kind(&mut self) -> Result<Kind, String> {
        let needed = |value: Option<String>, advice: &str| {
            value
                .filter(|value| !value.trim().is_empty())
                .ok_or(advice.to_owned())
        };
        let kind = match self.kind {
            KindName::Bubblewrap => Kind::Bubblewrap,
            KindName::Folder => Kind::Folder,
            KindName::Podman => Kind::Podman(PodmanConfig {
                image: needed(
                    self.image.take(),
                    "podman needs an `image` that has /bin/sh",
                )?,
                idle: self.idle.take().unwrap_or(DEFAULT_IDLE),
                options: self.options.take().unwrap_or_default(),
                run_options: self.run_options.take().unwrap_or_default(),
            }),
            KindName::Ssh => Kind::Ssh(SshConfig {
                host: needed(
                    self.host.take(),
                    "ssh needs a `host`, such as \"{agent}@lab\"",
                )?,
                port: self.port.take(),
                identity: self.identity.take(),
                options: self.options.take().unwrap_or_default(),
                folder: self
                    .folder
                    .take()
                    .unwrap_or(DEFAULT_REMOTE_FOLDER.to_owned()),
                bubblewrap: self.bubblewrap.take().unwrap_or(false),
            }),
        };
        let (podman, ssh) = ("\"podman\"", "\"ssh\"");
        let left = [
            ("image", self.image.is_some(), podman),
            ("idle", self.idle.is_some(), podman),
            ("run_options", self.run_options.is_some(), podman),
            ("options", self.options.is_some(), "\"podman\" or \"ssh\""),
            ("host", self.host.is_some(), ssh),
            ("port", self.port.is_some(), ssh),
            ("identity", self.identity.is_some(), ssh),
            ("folder", self.folder.is_some(), ssh),
            ("bubblewrap", self.bubblewrap.is_some(), ssh),
        ];
        match left.iter().find(|(_, is_left, _)| *is_left) {
            Some((setting, _, owner)) => Err(format!(
                "`{setting}` is for kind = {owner}: set that kind, or remove the setting"
            )),
            None => Ok(kind),
        }
    }
}

/// Refuses variables that a shell can't set. Never quotes a value, which may be a key.
pub(crate) fn check_variables(env: &BTreeMap<String, String>) -> Result<(), String> {
    for (name, value) in env {
        let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_name {
            return Err(format!(
                "{name:?} can't be a variable's name: use letters, digits and _"
            ));
        } else if value.contains('\0') {
            return Err(format!("the value of {name} holds a NUL: remove it"));
        }
    }
    Ok(())
}

fn memory(limit: Option<Limit>) -> Result<Option<u64>, String> {
    let bytes = match limit {
        None => Some(DEFAULT_MEMORY_BYTES),
        Some(Limit::Text(text)) if text == "unlimited" => return Ok(None),
        Some(Limit::Text(text)) => size(&text),
        Some(Limit::Number(bytes)) => Some(bytes),
    };
    let advice =
        "`memory` must be a size of 16M or more, such as \"512M\" or \"4G\", or \"unlimited\"";
    let bytes = bytes.filter(|bytes| *bytes >= MIN_MEMORY_BYTES);
    bytes.map(Some).ok_or_else(|| advice.to_owned())
}

fn processes(limit: Option<Limit>) -> Result<Option<u32>, String> {
    let count = match limit {
        None => Some(DEFAULT_PROCESSES),
        Some(Limit::Text(text)) if text == "unlimited" => return Ok(None),
        Some(Limit::Text(text)) => text.parse().ok(),
        Some(Limit::Number(count)) => count.try_into().ok(),
    };
    let advice = "`processes` must be a number, 16 or more, or \"unlimited\"";
    let count = count.filter(|count| *count >= MIN_PROCESSES);
    count.map(Some).ok_or_else(|| advice.to_owned())
}

/// Parses `512M`, `1.5 GB` or `4GiB` into bytes. Every unit is a power of two.
fn size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
    let shift = match unit {
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        "t" | "tb" | "tib" => 40,
        _ => return None,
    };
    Some((number.trim().parse::<f64>().ok()? * (1u64 << shift) as f64) as u64)
}
