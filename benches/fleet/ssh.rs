//! A private sshd on loopback, with its own keys and otherwise stock settings.

use std::fs;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::lab::{self, Lab};
use crate::listener::Listener;
use crate::process::Run;
use crate::queue::Queue;

pub(crate) struct Sshd {
    client_config: PathBuf,
    _listener: Listener,
}

impl Sshd {
    /// Returns `None` if sshd isn't installed.
    pub(crate) fn start(lab: &Lab) -> Result<Option<Self>> {
        let Some(sshd) = lab::on_path("sshd") else {
            return Ok(None);
        };
        let dir = lab.folder()?;
        for key in ["host", "user"] {
            let mut keygen = lab.command("ssh-keygen");
            keygen.args(["-q", "-t", "ed25519", "-N", "", "-f"]);
            keygen.arg(dir.join(key)).text()?;
        }
        let (at, home, path) = (dir.display(), lab.home().display(), std::env::var("PATH")?);
        let config = dir.join("sshd_config");
        // With this HOME, the login shell reads none of the user's start-up files.
        let settings = format!(
            "HostKey \"{at}/host\"\nAuthorizedKeysFile \"{at}/user.pub\"\n\
             AuthenticationMethods publickey\nStrictModes no\nPermitUserRC no\nLogLevel ERROR\n\
             SetEnv \"PATH={path}\" \"HOME={home}\" GIT_CONFIG_NOSYSTEM=1\n"
        );
        fs::write(&config, settings)?;
        lab.command(&sshd).args(["-t", "-f"]).arg(&config).text()?;
        let listener = Listener::start(move |stream| {
            Command::new(&sshd)
                .env_clear()
                .args(["-i", "-f"])
                .arg(&config)
                .stdin(OwnedFd::from(stream.try_clone()?))
                .stdout(OwnedFd::from(stream.try_clone()?))
                .status()?;
            Ok(())
        })?;

        let (port, host_key) = (listener.port, fs::read_to_string(dir.join("host.pub"))?);
        fs::write(dir.join("known"), format!("[127.0.0.1]:{port} {host_key}"))?;
        let client_config = dir.join("ssh_config");
        let settings = format!(
            "Port {port}\nIdentityFile \"{at}/user\"\nIdentitiesOnly yes\n\
             UserKnownHostsFile \"{at}/known\"\nBatchMode yes\n"
        );
        fs::write(&client_config, settings)?;
        Ok(Some(Self {
            client_config,
            _listener: listener,
        }))
    }

    /// The same queue, reached over ssh.
    pub(crate) fn serve<'a>(&self, mut queue: Queue<'a>) -> Queue<'a> {
        let ssh = format!("ssh -F '{}'", self.client_config.display());
        queue.env.push(("GIT_SSH_COMMAND", ssh.into()));
        queue.url = format!("127.0.0.1:{}", queue.dir.display());
        queue
    }
}
