//! A real Gitea.

use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::{Value, json};

use super::{Process, World, until};

/// Gitea refuses to run as root.
const NOBODY: u32 = 65534;

/// A Gitea on a loopback port, with the user `crew` and every outside connection turned off.
pub(crate) struct Gitea {
    port: u16,
    pub(crate) token: String,
    _server: Process,
    _home: tempfile::TempDir,
}

impl Gitea {
    /// Starts a Gitea, and gives `world` an empty queue on it.
    pub(crate) fn hosting(world: &mut World) -> Self {
        let gitea = Self::start(world);
        gitea.api(
            "POST",
            "user/repos",
            json!({"name": "queue", "private": true}),
        );
        world.repo = gitea.url(&gitea.token);
        world.out("init --branch main");
        gitea
    }

    fn start(world: &World) -> Self {
        let binary = std::env::var("GITCREW_GITEA").expect("GITCREW_GITEA names the gitea binary");
        let home = tempfile::tempdir().unwrap();
        let free = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = free.local_addr().unwrap().port();
        let settings = format!(
            "RUN_USER = nobody\n\
             [server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = http://127.0.0.1:{port}/\n\
             DISABLE_SSH = true\nOFFLINE_MODE = true\n\
             [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\nSQLITE_TIMEOUT = 30000\n\
             [security]\nINSTALL_LOCK = true\n\
             [webhook]\nALLOWED_HOST_LIST = loopback\n\
             [cron.update_checker]\nENABLED = false\n\
             [actions]\nENABLED = false\n\
             [log]\nLEVEL = Warn\n"
        );
        let config = home.path().join("app.ini");
        std::fs::write(&config, settings).unwrap();
        for path in [home.path(), &config] {
            std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let gitea = |args: &str| {
            let mut command = world.program(&binary);
            command.uid(NOBODY).gid(NOBODY).current_dir(home.path());
            command.env("HOME", home.path()).env("USER", "nobody");
            command.arg("--work-path").arg(home.path());
            command.arg("--config").arg(&config).args(args.split(' '));
            command
        };
        output(&mut gitea("migrate"));
        output(&mut gitea(
            "admin user create --username crew --email crew@example.invalid --random-password --must-change-password=false",
        ));
        let token = output(&mut gitea(
            "admin user generate-access-token --username crew --scopes all --raw",
        ));
        drop(free);
        let mut server = Process::start(&mut gitea("web"));
        until("Gitea listens", || {
            assert!(server.is_running(), "{}", server.stdout());
            std::net::TcpStream::connect(("127.0.0.1", port)).ok()
        });
        Self {
            port,
            token: token.trim().to_owned(),
            _server: server,
            _home: home,
        }
    }

    pub(crate) fn api(&self, method: &str, path: &str, body: Value) {
        let mut curl = Command::new("curl");
        curl.args([
            "--silent",
            "--show-error",
            "--fail-with-body",
            "--noproxy",
            "*",
        ])
        .args(["--request", method, "--json", &body.to_string()])
        .args(["--header", &format!("Authorization: token {}", self.token)]);
        output(curl.arg(format!("http://127.0.0.1:{}/api/v1/{path}", self.port)));
    }

    pub(crate) fn url(&self, token: &str) -> String {
        format!("http://crew:{token}@127.0.0.1:{}/crew/queue.git", self.port)
    }
}

fn output(command: &mut Command) -> String {
    Process::start(command).wait().ok().stdout
}
