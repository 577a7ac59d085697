//! Utilities for injecting a fault at an exact moment, and for inspecting the outcome.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Process, World, until};

/// A command that logs its task's id in `runs`, and answers `AGENT: INPUT`.
pub(super) const QUICK: &str =
    r#"echo "$GITCREW_TASK_ID" >> "$WORLD/runs"; echo "$GITCREW_AGENT: $(cat)""#;

/// [`QUICK`], but it answers only once the file `go` or `go-AGENT` exists.
pub(super) const GATED: &str = r#"input=$(cat); echo "$GITCREW_TASK_ID" >> "$WORLD/runs"
until [ -e "$WORLD/go" ] || [ -e "$WORLD/go-$GITCREW_AGENT" ]; do sleep 0.05; done
echo "$GITCREW_AGENT: $input""#;

/// A task whose input is its id.
pub(super) fn job(id: &str) -> Value {
    json!({"id": id, "input": id, "type": "job"})
}

/// [`job`], with more fields.
pub(super) fn job_with(id: &str, fields: Value) -> Value {
    let mut task = job(id);
    let fields = fields.as_object().unwrap().clone();
    task.as_object_mut().unwrap().extend(fields);
    task
}

pub(super) fn last_error(task: &Value) -> &str {
    let last = task["attempts"].as_array().unwrap().last();
    last.and_then(|attempt| attempt["error"].as_str())
        .unwrap_or_else(|| panic!("no error on record: {task:#}"))
}

/// Every file under `dir`, in order.
pub(super) fn files_under(dir: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(dir).into_iter().flatten().flatten() {
        match entry.file_type() {
            Ok(kind) if kind.is_dir() => files.extend(files_under(&entry.path())),
            _ => files.push(entry.path()),
        }
    }
    files.sort();
    files
}

pub(super) fn bytes_under(dir: &Path) -> u64 {
    let size = |file: &PathBuf| file.metadata().map_or(0, |meta| meta.len());
    files_under(dir).iter().map(size).sum()
}

/// Text that doesn't compress much.
pub(super) fn noise(seed: u64, bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..bytes).map(|_| random.alphanumeric()).collect()
}

/// Kills the worker with SIGKILL, which leaves it no chance to clean up.
pub(super) fn crash(worker: Process) {
    worker.signal(libc::SIGKILL);
    worker.wait();
}

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
pub(super) fn output(command: &mut Command) -> String {
    Process::start(command).wait().ok().stdout
}

pub(crate) trait Rig {
    /// The command that [`World::worker`] runs, for a test that changes the command before starting it.
    fn work_command(&self, agent: &str, exec: &str, flags: &[&str]) -> Command;
    /// Runs a worker until the queue is drained, and returns its log.
    fn drain_as(&self, agent: &str, exec: &str) -> String;
    /// Writes an executable shell script atomically.
    fn install(&self, name: &str, body: &str) -> PathBuf;
    /// A `PATH` on which `git` runs `body` before the real git. `$verb` is `push`, `fetch`,
    /// `ls-remote` or empty, and `await FILE` waits for a file in the world.
    fn path_with_git(&self, name: &str, body: &str) -> String;
    /// Gives the remote an address that doesn't look local, so that every poll is a real fetch.
    fn make_remote_distant(&mut self);
    fn take_remote_down(&self);
    fn bring_remote_up(&self);
    fn raise(&self, flag: &str);
    fn until_raised(&self, flag: &str);
    fn until_runs(&self, count: usize);
    /// Runs plain git in the bare repository, and returns its trimmed output.
    fn on_hub(&self, args: &[&str]) -> String;
    /// Changes a task's file with plain git.
    fn edit_by_hand(&self, id: &str, change: impl FnOnce(&mut Value));
    /// The text of the files in one part of an agent's state folder, such as `kept` or `outbox`.
    fn stored(&self, agent: &str, part: &str) -> String;
    /// The private clone of the first worker that used an agent's state folder.
    fn private_clone(&self, agent: &str) -> PathBuf;
    /// Asserts that `verify` finds no violation.
    fn audit(&self);
}

impl Rig for World {
    fn work_command(&self, agent: &str, exec: &str, flags: &[&str]) -> Command {
        let mut command = self.gitcrew(&["work", "--agent", agent, "--can", "*"]);
        command
            .args(["--poll", "100ms", "--exec", exec])
            .args(flags)
            .env("GITCREW_HOME", self.path(&format!("state-{agent}")));
        command
    }

    fn drain_as(&self, agent: &str, exec: &str) -> String {
        self.worker(agent, exec, &["--drain"]).wait().ok().stderr
    }

    fn install(&self, name: &str, body: &str) -> PathBuf {
        let source = self.write(&format!("{name}.source"), format!("#!/bin/sh\n{body}\n"));
        let (copy, script) = (self.path(&format!("{name}.copy")), self.path(name));
        // `cp` makes the executable, because a file that this process wrote can fail with "text
        // file busy": another test's fork may hold it open.
        output(self.program("cp").arg(source).arg(&copy));
        std::fs::set_permissions(&copy, std::fs::Permissions::from_mode(0o755)).unwrap();
        std::fs::rename(copy, &script).unwrap();
        script
    }

    fn path_with_git(&self, name: &str, body: &str) -> String {
        let script = format!(
            r#"PATH=${{PATH#*:}}
await() {{ until [ -e "$WORLD/$1" ]; do sleep 0.1; done; }}
verb=
for word; do
    case $word in push | fetch | ls-remote) verb=$word; break ;; esac
done
{body}
exec git "$@""#
        );
        self.install(&format!("bin-{name}/git"), &script);
        let bin = self.path(&format!("bin-{name}"));
        format!("{}:{}", bin.display(), std::env::var("PATH").unwrap())
    }

    fn make_remote_distant(&mut self) {
        let key = format!("url.{}.insteadOf", self.path("hub.git").display());
        self.repo = "distant://hub".to_owned();
        self.git("", &["config", "--global", &key, &self.repo]);
    }

    fn take_remote_down(&self) {
        std::fs::rename(self.path("hub.git"), self.path("away.git")).unwrap();
    }

    fn bring_remote_up(&self) {
        std::fs::rename(self.path("away.git"), self.path("hub.git")).unwrap();
    }

    fn raise(&self, flag: &str) {
        self.write(flag, "");
    }

    fn until_raised(&self, flag: &str) {
        until(&format!("{flag} exists"), || {
            self.path(flag).exists().then_some(())
        });
    }

    fn until_runs(&self, count: usize) {
        until(&format!("{count} runs have started"), || {
            (self.lines("runs").len() >= count).then_some(())
        });
    }

    fn on_hub(&self, args: &[&str]) -> String {
        self.git("hub.git", args).trim().to_owned()
    }

    fn edit_by_hand(&self, id: &str, change: impl FnOnce(&mut Value)) {
        let file = format!("tasks/{id}.json");
        let text = self.on_hub(&["show", &format!("main:{file}")]);
        let mut task = serde_json::from_str(&text).unwrap();
        change(&mut task);
        self.push(&[(&file, Some(format!("{task:#}\n").as_bytes()))]);
    }

    fn stored(&self, agent: &str, part: &str) -> String {
        let files = files_under(&self.path(&format!("state-{agent}")));
        files
            .iter()
            .filter(|file| file.iter().any(|name| name == part))
            .filter(|file| file.extension().is_none_or(|kind| kind != "partial"))
            .filter_map(|file| std::fs::read_to_string(file).ok())
            .collect()
    }

    fn private_clone(&self, agent: &str) -> PathBuf {
        let files = files_under(&self.path(&format!("state-{agent}")));
        let lock = files.iter().find(|file| file.ends_with("worker-0.lock"));
        lock.expect("no worker has run").with_extension("git")
    }

    #[track_caller]
    fn audit(&self) {
        let report = self.json(&["verify"]);
        assert_eq!(report["ok"], true, "{report:#}");
    }
}
