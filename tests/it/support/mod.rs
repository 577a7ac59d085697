//! A scratch remote, and commands run against it in an environment of their own.

pub(crate) mod chat;
mod games;
pub(crate) mod git_backend;
pub(crate) mod gitea;
pub(crate) mod http;
mod look;
mod process;
pub(crate) mod script;
mod terminal;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use serde_json::Value;

pub(crate) use games::{assert_outputs, game, project, read_json};
pub(crate) use look::{GATED, assert_has, assert_row, column, outcomes, time};
pub(crate) use process::{Process, Ran};

/// The timeout for waits. Only a test that has already failed waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(180);

pub(crate) struct World {
    dir: tempfile::TempDir,
    /// What `GITCREW_REPO` is set to. By default the bare repository `hub.git`.
    pub(crate) repo: String,
    /// Set for every command, `git` included.
    pub(crate) env: Vec<(String, String)>,
    /// The `gitcrew` that is run. By default the one that `cargo test` built.
    binary: PathBuf,
}

impl World {
    /// A world with an empty folder and no queue.
    pub(crate) fn bare() -> Self {
        let dir = tempfile::Builder::new()
            .prefix("gitcrew-test-")
            .tempdir()
            .unwrap();
        let repo = dir
            .path()
            .canonicalize()
            .unwrap()
            .join("hub.git")
            .display()
            .to_string();
        let world = Self {
            dir,
            repo,
            env: Vec::new(),
            binary: env!("CARGO_BIN_EXE_gitcrew").into(),
        };
        world.write(
            "home/.gitconfig",
            "[user]\nname = tester\nemail = tester@example.invalid\n",
        );
        world
    }

    /// An empty queue. It is a copy of the one that `gitcrew init` made for the first test that asked.
    pub(crate) fn new() -> Self {
        /// Each path in the remote, with its content unless it is a folder.
        static HUB: OnceLock<Vec<(PathBuf, Option<Vec<u8>>)>> = OnceLock::new();
        let hub = HUB.get_or_init(|| {
            let first = Self::bare();
            first.run(&["init"]).ok();
            let root = first.path("");
            let pattern = format!("{}/**/*", glob::Pattern::escape(&first.repo));
            let paths = glob::glob(&pattern).unwrap().map(Result::unwrap);
            let entry = |path: PathBuf| {
                let content = path.is_file().then(|| std::fs::read(&path).unwrap());
                (path.strip_prefix(&root).unwrap().to_owned(), content)
            };
            paths.map(entry).collect()
        });
        let world = Self::bare();
        for (path, content) in hub {
            let path = path.to_str().unwrap();
            match content {
                Some(content) => drop(world.write(path, content)),
                None => std::fs::create_dir_all(world.path(path)).unwrap(),
            }
        }
        world
    }

    /// Switches this world to the release build, for a test at full size.
    pub(crate) fn on_release_build(mut self) -> Self {
        let binary =
            std::env::var("GITCREW_RELEASE").expect("GITCREW_RELEASE names a release build");
        self.binary = std::path::absolute(binary).unwrap();
        self
    }

    /// Gives `hub.git` an ssh address that is the same in every world. A shell stands in for ssh.
    pub(crate) fn reach_over_ssh(&mut self, passes_protocol: bool) {
        let unset = if passes_protocol {
            ""
        } else {
            "unset GIT_PROTOCOL; "
        };
        let ssh = format!(
            r#"ssh() {{ for last; do :; done; {unset}cd "$WORLD" && eval "$last"; }}; ssh"#
        );
        let variables = [
            ("GIT_SSH_COMMAND", ssh.as_str()),
            ("GIT_SSH_VARIANT", "ssh"),
        ];
        (self.env).extend(variables.map(|(name, value)| (name.to_owned(), value.to_owned())));
        "crew@example.invalid:hub.git".clone_into(&mut self.repo);
    }

    /// A queue with these tasks, given as a JSON array.
    pub(crate) fn with(tasks: Value) -> Self {
        let world = Self::new();
        world.add(tasks);
        world
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().canonicalize().unwrap().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// The lines of a file in this world; none if it doesn't exist yet.
    pub(crate) fn lines(&self, name: &str) -> Vec<String> {
        std::fs::read_to_string(self.path(name))
            .unwrap_or_default()
            .lines()
            .map(str::to_owned)
            .collect()
    }

    /// A command for `program`, isolated from the user's settings. `$WORLD` is this world's folder.
    pub(crate) fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .current_dir(self.path(""));
        command
            .env("HOME", self.path("home"))
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("WORLD", self.path(""));
        // No test needs fsync or git's sample hooks, and both cost much of a test's time.
        command
            .env("GIT_TEST_FSYNC", "0")
            .env("GIT_TEMPLATE_DIR", "");
        command
            .env("GITCREW_HOME", self.path("state"))
            .env("GITCREW_REPO", &self.repo)
            .envs(self.env.clone());
        command
    }

    pub(crate) fn gitcrew(&self, args: &[&str]) -> Command {
        let mut command = self.program(&self.binary);
        command.args(args);
        command
    }

    pub(crate) fn run(&self, args: &[&str]) -> Ran {
        Process::start(&mut self.gitcrew(args)).wait()
    }

    /// Runs a command with `--json`, and parses its output. The command must succeed.
    pub(crate) fn json(&self, args: &[&str]) -> Value {
        self.run(&[args, &["--json"]].concat()).ok().json()
    }

    /// Adds the tasks. A task with neither a `type` nor an `agent` is given the type `job`, and
    /// one that asks for nothing is given an input.
    pub(crate) fn add(&self, mut tasks: Value) {
        for task in tasks.as_array_mut().into_iter().flatten() {
            if task.get("type").or(task.get("agent")).is_none() {
                task["type"] = "job".into();
            }
            let asks = ["input", "prompt", "description", "title", "inputs"];
            if asks.iter().all(|key| task.get(key).is_none()) {
                task["input"] = "Do it".into();
            }
        }
        let file = self.write("added.json", tasks.to_string());
        self.run(&["add", "--file", file.to_str().unwrap()]).ok();
    }

    pub(crate) fn task(&self, id: &str) -> Value {
        self.json(&["show", id])
    }

    /// A worker that takes any task, on a machine of its own: its state folder is `state-AGENT`.
    pub(crate) fn worker(&self, agent: &str, exec: &str, flags: &[&str]) -> Process {
        let mut command = self.gitcrew(&[
            "work", "--agent", agent, "--can", "*", "--poll", "100ms", "--exec", exec,
        ]);
        Process::start(
            command
                .args(flags)
                .env("GITCREW_HOME", self.path(&format!("state-{agent}"))),
        )
    }

    pub(crate) fn until_state(&self, id: &str, state: &str) -> Value {
        self.until_pushed(&format!("{id} is {state}"), || {
            Some(self.task(id)).filter(|task| task["state"] == state)
        })
    }

    /// Like [`until`], for a `look` that starts processes to read the queue. Calls `look` again
    /// when a branch of `hub.git` has moved, and otherwise only once a second.
    pub(crate) fn until_pushed<T>(&self, what: &str, mut look: impl FnMut() -> Option<T>) -> T {
        let mut last_look: Option<(Instant, Vec<_>)> = None;
        until(what, || {
            let branches = self.path("hub.git/refs/heads").read_dir();
            let branches = branches.into_iter().flatten().flatten();
            let tips = Vec::from_iter(branches.map(|branch| std::fs::read(branch.path()).ok()));
            if let Some((time, seen)) = &last_look
                && *seen == tips
                && time.elapsed() < Duration::from_secs(1)
            {
                return None;
            }
            last_look = Some((Instant::now(), tips));
            look()
        })
    }

    /// Plain git in the folder `dir` of this world. It must succeed.
    pub(crate) fn git(&self, dir: &str, args: &[&str]) -> String {
        Process::start(self.program("git").current_dir(self.path(dir)).args(args))
            .wait()
            .ok()
            .stdout
    }

    /// Commits files with plain git and pushes them, as a person would. `None` deletes.
    pub(crate) fn push(&self, files: &[(&str, Option<&[u8]>)]) {
        if !self.path("by-hand").exists() {
            self.git("", &["clone", "--quiet", &self.repo, "by-hand"]);
        }
        until("the push lands", || {
            self.git("by-hand", &["fetch", "--quiet"]);
            self.git("by-hand", &["reset", "--quiet", "--hard", "@{upstream}"]);
            for (name, content) in files {
                match content {
                    Some(content) => drop(self.write(&format!("by-hand/{name}"), content)),
                    None => std::fs::remove_file(self.path(&format!("by-hand/{name}"))).unwrap(),
                }
            }
            self.git("by-hand", &["add", "--all"]);
            self.git(
                "by-hand",
                &["commit", "--quiet", "--allow-empty", "-m", "by hand"],
            );
            (Process::start(
                self.program("git")
                    .args(["-C", "by-hand", "push", "--quiet"]),
            )
            .wait()
            .code
                == Some(0))
            .then_some(())
        });
    }
}

/// Polls `look` until it returns a value.
pub(crate) fn until<T>(what: &str, look: impl FnMut() -> Option<T>) -> T {
    until_within(PATIENCE, what, look)
}

fn until_within<T>(patience: Duration, what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        let looked = Instant::now();
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < patience, "gave up waiting until {what}");
        // Pause longer after a slow poll, so that polling doesn't starve the processes being waited for.
        let pause = 2 * looked.elapsed();
        std::thread::sleep(pause.clamp(Duration::from_millis(20), Duration::from_millis(200)));
    }
}
