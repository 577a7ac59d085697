//! Shorthand for running a worker to its end, and for reading what it left on the remote.

use serde_json::Value;

use super::{Process, Ran, World, until};

/// A command that logs its task's id in `started`, and answers `done` once the file `go` exists.
pub(crate) const GATED: &str = r#"echo "$GITCREW_TASK_ID" >> "$WORLD/started"
until [ -e "$WORLD/go" ]; do sleep 0.05; done; echo done"#;

impl World {
    /// Runs a worker that takes any task until nothing is left.
    #[track_caller]
    pub(crate) fn drain(&self, exec: &str) -> Ran {
        self.worker("w", exec, &["--drain"]).wait().ok()
    }

    pub(crate) fn start(&self, args: &[&str]) -> Process {
        Process::start(&mut self.gitcrew(args))
    }

    /// Runs gitcrew with `line`, which is split into arguments at spaces.
    pub(crate) fn cli(&self, line: &str) -> Ran {
        self.run(&line.split(' ').collect::<Vec<_>>())
    }

    /// Like [`World::cli`], but the command must succeed. Returns its stdout.
    #[track_caller]
    pub(crate) fn out(&self, line: &str) -> String {
        self.cli(line).ok().stdout
    }

    pub(crate) fn pipe(&self, stdin: &str, args: &[&str]) -> Ran {
        let stdin = std::fs::File::open(self.write("stdin", stdin)).unwrap();
        Process::start_with_stdin(&mut self.gitcrew(args), stdin).wait()
    }

    /// Runs gitcrew in the folder `dir`, without `GITCREW_REPO`.
    pub(crate) fn run_in(&self, dir: &str, args: &[&str]) -> Ran {
        let mut command = self.gitcrew(args);
        command.env_remove("GITCREW_REPO");
        Process::start(command.current_dir(self.path(dir))).wait()
    }

    /// Waits until [`GATED`] has started `count` times, and returns the tasks' ids.
    pub(crate) fn until_started(&self, count: usize) -> Vec<String> {
        until(&format!("{count} attempts have started"), || {
            Some(self.lines("started")).filter(|started| started.len() >= count)
        })
    }

    pub(crate) fn until_agent(&self, id: &str, status: &str) -> Value {
        self.until_pushed(&format!("{id} is {status}"), || {
            let agents = self.json(&["agents"]);
            let is_it = |agent: &&Value| agent["id"] == id && agent["status"] == status;
            agents.as_array()?.iter().find(is_it).cloned()
        })
    }

    /// A file as `hub.git` has it, read by plain git.
    #[track_caller]
    pub(crate) fn file(&self, path: &str) -> String {
        self.git("hub.git", &["show", &format!("HEAD:{path}")])
    }

    pub(crate) fn files(&self) -> Vec<String> {
        let listed = self.git("hub.git", &["ls-tree", "-r", "--name-only", "HEAD"]);
        listed.lines().map(str::to_owned).collect()
    }

    pub(crate) fn commits(&self) -> usize {
        let count = self.git("hub.git", &["rev-list", "--count", "HEAD"]);
        count.trim().parse().unwrap()
    }

    /// Each task as `id state`, sorted.
    pub(crate) fn states(&self) -> Vec<String> {
        let tasks = self.json(&["list"]);
        let pairs = column(&tasks, "id")
            .into_iter()
            .zip(column(&tasks, "state"));
        let mut states: Vec<_> = pairs.map(|(id, state)| format!("{id} {state}")).collect();
        states.sort();
        states
    }
}

/// The text under `key` in each object of an array; empty where there is none.
pub(crate) fn column(array: &Value, key: &str) -> Vec<String> {
    let text = |item: &Value| item[key].as_str().unwrap_or_default().to_owned();
    array.as_array().unwrap().iter().map(text).collect()
}

pub(crate) fn outcomes(task: &Value) -> Vec<String> {
    column(&task["attempts"], "outcome")
}

pub(crate) fn time(value: &Value) -> jiff::Timestamp {
    value.as_str().unwrap().parse().unwrap()
}

/// Asserts that `text`, which may be a JSON string, holds all the `parts`.
#[track_caller]
pub(crate) fn assert_has(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

/// Asserts that one line of a table has these cells, in this order.
#[track_caller]
pub(crate) fn assert_row(table: &str, cells: &[&str]) {
    let fits = |line: &str| {
        let mut found = line.split("  ").map(str::trim);
        cells.iter().all(|cell| found.any(|other| other == *cell))
    };
    assert!(table.lines().any(fits), "no row {cells:?} in:\n{table}");
}
