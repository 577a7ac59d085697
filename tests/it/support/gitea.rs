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

    pub(crate) fn start(world: &World) -> Self {
        let binary = std::env::var("GITCREW_GITEA").expect("GITCREW_GITEA names the gitea binary");
        let home = tempfile::tempdir().unwrap();
        let free = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = free.local_addr().unwrap().port();
        let settings = format!(
            "RUN_USER = nobody\n\
             [server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = http://127.0.0.1:{port}/\n\
             DISABLE_SSH = true\nOFFLINE_MODE = true\nLFS_START_SERVER = true\n\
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

    /// Calls the API, and returns its answer.
    pub(crate) fn api(&self, method: &str, path: &str, body: Value) -> Value {
        let mut shell = Command::new("/bin/sh");
        let said =
            output(shell.args(["-c", &self.curl(method, path, r#""$0""#), &body.to_string()]));
        serde_json::from_str(&said).unwrap_or_default()
    }

    /// A shell command that calls the API. `body` is a word of the shell.
    pub(crate) fn curl(&self, method: &str, path: &str, body: &str) -> String {
        format!(
            "curl --silent --show-error --fail-with-body --noproxy '*' --request {method} --json {body} \
         --header 'Authorization: token {}' 'http://127.0.0.1:{}/api/v1/{path}'",
            self.token, self.port
        )
    }

    /// Merges a pull request, once Gitea has worked out that it can.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub(crate) fn merge(&self, repo: &str, number: u32, how: &str) {
        let merge = self.curl(
            "POST",
            &format!("repos/crew/{repo}/pulls/{number}/merge"),
            &format!(r#"'{{"Do": "{how}"}}'"#),
        );
        until("the pull request is merged", || {
            (Process::start(Command::new("/bin/sh").args(["-c", &merge]))
                .wait()
                .code
                == Some(0))
            .then_some(())
        });
    }

    /// The address of one of `crew`'s repositories, with no credentials.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub(crate) fn address(&self, repo: &str) -> String {
        format!("http://127.0.0.1:{}/crew/{repo}.git", self.port)
    }

    pub(crate) fn url(&self, token: &str) -> String {
        format!("http://crew:{token}@127.0.0.1:{}/crew/queue.git", self.port)
    }
}

fn output(command: &mut Command) -> String {
    Process::start(command).wait().ok().stdout
}
