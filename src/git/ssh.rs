//! Makes git's ssh commands share one connection, because logging in takes several times as long as a push.

use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crate::format::ids;
use crate::process::{self, End, Job};

/// The connection closes a minute after its last use, or after 45 seconds with no answer from the host.
const OPTIONS: &str = "-o ControlMaster=auto -o ControlPersist=60 -o ServerAliveInterval=15";

/// The `[user@]host` and port of an ssh address.
pub(super) fn destination(url: &str) -> Option<(&str, Option<&str>)> {
    let (login, port) = match url.split_once("://") {
        Some(("ssh" | "git+ssh" | "ssh+git", rest)) => {
            let authority = rest.split('/').next()?;
            match authority
                .rsplit_once(':')
                .filter(|(_, port)| port.parse::<u16>().is_ok())
            {
                Some((login, port)) => (login, Some(port)),
                None => (authority, None),
            }
        }
        Some(_) => return None,
        None => (
            url.split_once(':')
                .filter(|(_, path)| !path.starts_with(':'))?
                .0,
            None,
        ),
    };
    (!login.starts_with('-') && !login.contains('/')).then_some((login, port))
}

/// The value of `GIT_SSH_COMMAND` that shares connections. `None` leaves the user's ssh command alone: if it
/// isn't plain OpenSSH, if it has its own sharing settings, or if `sockets` can't hold a socket.
pub(super) async fn sharing(
    url: &str,
    configured: Option<String>,
    sockets: &Path,
) -> Option<String> {
    let (login, port) = destination(url)?;
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let own = variable("GIT_SSH_COMMAND").or(configured);
    let ssh = own.or_else(|| variable("GIT_SSH").is_none().then(|| "ssh".to_owned()))?;
    if !is_plain(&ssh) {
        return None;
    }
    let settings = resolve(&ssh, login, port).await?;
    if settings
        .lines()
        .any(|line| line.starts_with("controlpath "))
    {
        return None;
    }
    // The whole URL picks the socket, because a host may need a different key for each repository.
    let identity = format!("{url}\n{ssh}\n{settings}\n{:?}", variable("SSH_AUTH_SOCK"));
    let socket = std::path::absolute(sockets)
        .ok()?
        .join(ids::digest(&identity, 12));
    let socket = socket
        .to_str()
        .filter(|path| !path.contains(['\'', '"', '\\', '%', '$']))?;
    std::fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(sockets)
        .ok()?;
    // ssh first binds a temporary name of this length, and drops the connection if that fails.
    let trial = format!("{socket}.{}", ids::Random::from_entropy().id());
    UnixListener::bind(&trial)
        .and_then(|_| std::fs::remove_file(&trial))
        .ok()?;
    Some(format!("{ssh} {OPTIONS} -o 'ControlPath=\"{socket}\"'"))
}

/// Whether `command` is a simple call of ssh with no sharing options, so that ours can be appended.
fn is_plain(command: &str) -> bool {
    let program = command.split_whitespace().next().unwrap_or_default();
    program.rsplit('/').next() == Some("ssh")
        && !command.contains([';', '|', '&', '<', '>', '#', '\n'])
        && !command.to_lowercase().contains("control")
}

/// The settings that ssh would use, from `ssh -G`, which makes no connection.
async fn resolve(ssh: &str, login: &str, port: Option<&str>) -> Option<String> {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", &format!("{ssh} -G \"$@\""), "ssh"]);
    command
        .args(port.into_iter().flat_map(|port| ["-p", port]))
        .arg(login);
    let job = Job {
        command,
        stdin: None,
        deadline: Duration::from_secs(10),
        max_stdout_bytes: 1 << 20,
        leave_nothing: true,
    };
    let output = process::run(job, std::future::pending()).await.ok()?;
    let settings = String::from_utf8_lossy(&output.stdout).into_owned();
    (output.end == End::Exited(0) && settings.contains("controlmaster ")).then_some(settings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_ssh_address_has_a_destination() {
        for (url, expected) in [
            ("git@github.com:me/crew.git", Some(("git@github.com", None))),
            ("ssh://me@hub:2222/crew.git", Some(("me@hub", Some("2222")))),
            ("ssh://hub/crew:1", Some(("hub", None))),
            ("https://hub:8443/crew.git", None),
            ("/srv/a:b.git", None),
            ("ext::program", None),
            ("-oProxyCommand=x:crew", None),
        ] {
            assert_eq!(destination(url), expected, "{url}");
        }
    }

    #[test]
    fn a_wrapper_or_a_command_with_its_own_sharing_is_left_alone() {
        assert!(is_plain("/usr/bin/ssh -i ~/.ssh/deploy"));
        for command in [
            "plink",
            "sshpass -p x ssh",
            "ssh -o ControlPath=none",
            "ssh \"$@\" 2>log",
        ] {
            assert!(!is_plain(command), "{command}");
        }
    }
}
