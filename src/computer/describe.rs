//! Describes a computer in text, for a model and for `doctor`.

use crate::config::computer::{ComputerConfig, Kind, SshConfig};

/// The kind, network and limits on one line.
pub(super) fn summary(config: &ComputerConfig) -> String {
    let kind = match &config.kind {
        Kind::Bubblewrap => "a bubblewrap sandbox".to_owned(),
        Kind::Podman(podman) => format!("a podman container of {}", podman.image),
        Kind::Ssh(ssh) if ssh.bubblewrap => "a bubblewrap sandbox on an ssh host".to_owned(),
        Kind::Ssh(_) => "an account on an ssh host".to_owned(),
        Kind::Folder => "a plain folder with no sandbox".to_owned(),
    };
    let network = match (config.network, config.allow_hosts.is_empty()) {
        (true, _) => "on".to_owned(),
        (false, true) => "off".to_owned(),
        (false, false) => format!("only to {}", config.allow_hosts.summary()),
    };
    let unlimited = || "unlimited".to_owned();
    let memory = config.memory_bytes.map_or_else(unlimited, size);
    let processes = config
        .processes
        .map_or_else(unlimited, |most| most.to_string());
    format!("{kind}; network {network}; memory {memory}; processes {processes}")
}

pub(super) fn status(config: &ComputerConfig, home: &str, work_dir: &str) -> String {
    let background = match &config.kind {
        Kind::Podman(_)
        | Kind::Ssh(SshConfig {
            bubblewrap: false, ..
        }) => "run until the task ends, if their output goes to a file",
        _ => "end when the command that started them ends",
    };
    let mut lines = vec![
        format!("Computer: {}", summary(config)),
        format!("Working folder: {work_dir} (for this task only)"),
        format!("Home: {home} (kept between tasks)"),
        format!("Background programs: {background}"),
    ];
    let shown = config.read_only.iter();
    lines.extend(shown.map(|path| format!("Read-only, from the host: {}", path.display())));
    lines.join("\n")
}

pub(super) fn size(bytes: u64) -> String {
    if bytes.is_multiple_of(1 << 30) {
        format!("{} GiB", bytes >> 30)
    } else {
        format!("{} MiB", bytes >> 20)
    }
}
