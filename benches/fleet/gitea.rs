//! A real Gitea on loopback, with every outside connection turned off.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;

use anyhow::Result;
use tempfile::TempDir;

use crate::lab::Lab;
use crate::listener;
use crate::process::{Process, Run};
use crate::queue::Queue;

/// Gitea refuses to run as root.
const NOBODY: u32 = 65534;

pub(crate) struct Gitea {
    /// The address of the user's repositories, with a token.
    url: String,
    _server: Process,
    home: TempDir,
}

impl Gitea {
    /// `None` unless `GITCREW_GITEA` names the binary.
    pub(crate) fn start(lab: &Lab) -> Result<Option<Self>> {
        let Some(binary) = std::env::var_os("GITCREW_GITEA").filter(|path| !path.is_empty()) else {
            return Ok(None);
        };
        let binary = std::path::absolute(binary)?;
        // On disk, and where another user can reach it.
        let home = TempDir::with_prefix_in("gitcrew-gitea-", "/var/tmp")?;
        let (port, config) = (listener::free_port()?, home.path().join("app.ini"));
        let settings = format!(
            "[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = http://127.0.0.1:{port}/\n\
             DISABLE_SSH = true\nOFFLINE_MODE = true\n\
             [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\nSQLITE_TIMEOUT = 30000\n\
             [repository]\nROOT = repositories\nENABLE_PUSH_CREATE_USER = true\n\
             [security]\nINSTALL_LOCK = true\n\
             [cron.update_checker]\nENABLED = false\n\
             [actions]\nENABLED = false\n\
             [log]\nLEVEL = Warn\n"
        );
        std::fs::write(&config, settings)?;
        let is_root = config.metadata()?.uid() == 0;
        if is_root {
            for path in [home.path(), &config] {
                std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY))?;
            }
        }
        let gitea = |words: &str| {
            let mut command = lab.command(&binary);
            if is_root {
                command.uid(NOBODY).gid(NOBODY);
            }
            command.current_dir(&home).env("HOME", home.path());
            command.arg("--work-path").arg(home.path());
            command.arg("--config").arg(&config).args(words.split(' '));
            command
        };
        gitea("migrate").text()?;
        gitea(
            "admin user create --username crew --email crew@example.invalid \
             --random-password --must-change-password=false",
        )
        .text()?;
        let token =
            gitea("admin user generate-access-token --username crew --scopes all --raw").text()?;
        let mut server = gitea("web").start()?;
        server.until(|| listener::connect(port))?;
        Ok(Some(Self {
            url: format!("http://crew:{}@127.0.0.1:{port}/crew", token.trim()),
            _server: server,
            home,
        }))
    }

    /// A new queue in a private repository.
    pub(crate) fn queue<'a>(&self, lab: &'a Lab, name: &str) -> Result<Queue<'a>> {
        let (mut queue, url) = (Queue::new(lab)?, format!("{}/{name}.git", self.url));
        queue.git("push --quiet").args([&url, "main"]).text()?;
        let repositories = self.home.path().join("repositories/crew");
        (queue.dir, queue.url) = (repositories.join(format!("{name}.git")), url);
        Ok(queue)
    }
}
