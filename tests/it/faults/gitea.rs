//! A real forge: the race, a protected branch, and a bad token.

use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::{Value, json};

use super::rig::{GATED, QUICK, Rig, job, output};
use crate::race::{race, web};
use crate::support::{Process, World, outcomes, until};

/// Gitea refuses to run as root.
const NOBODY: u32 = 65534;

/// A Gitea on a loopback port, with the user `crew` and every outside connection turned off.
struct Gitea {
    port: u16,
    token: String,
    _server: Process,
    _home: tempfile::TempDir,
}

impl Gitea {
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

    fn api(&self, method: &str, path: &str, body: Value) {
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

    fn url(&self, token: &str) -> String {
        format!("http://crew:{token}@127.0.0.1:{}/crew/queue.git", self.port)
    }
}

#[test]
#[ignore = "needs root, curl and Gitea"]
fn the_race_a_protected_branch_and_a_bad_token_on_gitea() {
    let mut world = World::bare();
    let gitea = Gitea::start(&world);
    gitea.api(
        "POST",
        "user/repos",
        json!({"name": "queue", "private": true}),
    );
    world.repo = gitea.url(&gitea.token);
    world.run(&["init", "--branch", "main"]).ok();
    race(&world, &web(16), 4, &["--slots", "4"]);

    let wrong = gitea.url(&"0".repeat(40));
    world
        .run(&["list", "--repo", &wrong])
        .fails(1, "was denied");

    world.add(json!([job("a")]));
    let worker = world.worker("w", GATED, &["--drain"]);
    world.until_runs(1);
    let rules = "repos/crew/queue/branch_protections";
    gitea.api(
        "POST",
        rules,
        json!({"rule_name": "main", "enable_push": false}),
    );
    world.raise("go");
    world
        .run(&["add", "b", "--type", "job"])
        .fails(1, "protected branch");
    let newcomer = world.worker("newcomer", QUICK, &["--drain"]);
    newcomer.wait().fails(1, "protected branch");
    worker.until_logged("protected branch");

    // Protection that only forbids force pushes is no obstacle.
    gitea.api(
        "PATCH",
        &format!("{rules}/main"),
        json!({"enable_push": true}),
    );
    let log = worker.wait().ok().stderr;
    assert!(!log.contains(&gitea.token));
    assert_eq!(outcomes(&world.task("a")), ["completed"]);
    world.audit();
}
