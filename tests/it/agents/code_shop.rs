//! A repository with code on `main` and a queue beside it, and a worker that runs each task's input
//! as a shell script.

use std::ops::Deref;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::support::{Process, Ran, World, until};

pub(crate) const MAY_MERGE: &str = "[repos.this]\nmerge = ['main', 'night/*']\n";
/// A pre-receive hook that rejects pushes to `main`.
pub(super) const PROTECT_MAIN: &str = r#"while read old new ref; do
  if [ "$ref" = refs/heads/main ]; then echo "main takes only pull requests" >&2; exit 1; fi
done"#;
/// The start of a script that keeps each attempt's briefing, as `briefing-ID-ATTEMPT`.
pub(super) const BRIEFED: &str =
    r#"cp "$GITCREW_BRIEFING_FILE" "$WORLD/briefing-$GITCREW_TASK_ID-$GITCREW_ATTEMPT""#;

pub(crate) struct Shop(pub(super) World);

impl Deref for Shop {
    type Target = World;

    fn deref(&self) -> &World {
        &self.0
    }
}

impl Shop {
    /// `settings` are the tables of `worker.toml`. The folder `dev` is a person's clone.
    pub(crate) fn new(settings: &str) -> Self {
        let shop = Self(World::bare());
        shop.start_repository("hub.git", "dev");
        shop.run(&["init"]).ok();
        shop.configure(settings);
        shop
    }

    pub(super) fn start_repository(&self, bare: &str, clone: &str) {
        self.git("", &["init", "-q", "--bare", "-b", "main", bare]);
        self.git("", &["init", "-q", "-b", "main", clone]);
        let url = self.path(bare).display().to_string();
        self.git(clone, &["remote", "add", "origin", &url]);
        self.write(&format!("{clone}/a.txt"), "one\n");
        self.write(&format!("{clone}/lib/b.txt"), "two\n");
        self.write(&format!("{clone}/.gitignore"), "build/\n*.log\n");
        self.git(clone, &["add", "--all"]);
        self.git(clone, &["commit", "-qm", "Start"]);
        self.git(clone, &["push", "-q", "origin", "main"]);
    }

    pub(super) fn configure(&self, settings: &str) {
        let config = format!("{settings}\n[computer]\nkind = 'folder'\n");
        self.write("worker.toml", config.replace("WORLD/", &self.text_path()));
    }

    fn text_path(&self) -> String {
        format!("{}/", self.path("").display())
    }

    /// Runs a shell script in the person's clone.
    pub(super) fn by_hand(&self, script: &str) -> String {
        let mut shell = self.program("/bin/sh");
        shell.args(["-ec", script]).current_dir(self.path("dev"));
        Process::start(&mut shell).wait().ok().stdout
    }

    /// Runs `script` in the person's clone, and pushes its changes to `main`.
    pub(super) fn commit(&self, script: &str) {
        self.by_hand(&format!(
            "git pull -q origin main; {script}; git add --all; git commit -qm Mine; git push -q origin main"
        ));
    }

    pub(super) fn pre_receive(&self, script: &str) {
        let hook = self.write(
            "hub.git/hooks/pre-receive",
            format!("#!/bin/sh\n{script}\n"),
        );
        std::fs::set_permissions(hook, std::fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// A worker on a machine of its own.
    pub(super) fn coder(&self, agent: &str, flags: &[&str]) -> Process {
        let flags = [&["--config", "worker.toml"], flags].concat();
        self.worker(agent, "sh -e", &flags)
    }

    #[track_caller]
    pub(crate) fn work(&self, agent: &str) -> Ran {
        self.coder(agent, &["--drain"]).wait().ok()
    }

    /// Runs `gitcrew merge ARGUMENTS`, and a worker once the merges are queued.
    #[track_caller]
    pub(super) fn merge(&self, arguments: &str) {
        let asked = self.start(&Vec::from_iter(
            ["merge"].into_iter().chain(arguments.split(' ')),
        ));
        until("the merges are queued", || {
            asked.stdout().ends_with('\n').then_some(())
        });
        self.work("w");
        asked.wait().ok();
    }

    /// The refs in which tasks keep things outside the branches of the repository `bare`.
    pub(super) fn saved_refs(&self, bare: &str) -> Vec<String> {
        let listed = self.git(
            bare,
            &["for-each-ref", "--format=%(refname)", "refs/gitcrew-saved"],
        );
        listed.lines().map(str::to_owned).collect()
    }

    /// The content of a file at a revision, as `git show main:a.txt` prints it.
    #[track_caller]
    pub(super) fn at(&self, revision: &str, path: &str) -> String {
        self.git("hub.git", &["show", &format!("{revision}:{path}")])
    }

    pub(super) fn tip(&self, branch: &str) -> String {
        self.git("hub.git", &["rev-parse", branch]).trim().into()
    }

    pub(super) fn work_branches(&self) -> Vec<String> {
        let format = "--format=%(refname:short)";
        let listed = self.git(
            "hub.git",
            &["for-each-ref", format, "refs/heads/gitcrew-work"],
        );
        listed.lines().map(str::to_owned).collect()
    }

    /// A field of what the task's last attempt pushed.
    #[track_caller]
    pub(crate) fn pushed(&self, id: &str, field: &str) -> String {
        let task = self.task(id);
        let last = task["attempts"].as_array().unwrap().last().unwrap();
        let found = last["code"][field].as_str();
        found.unwrap_or_else(|| panic!("{task:#}")).to_owned()
    }

    /// What the task itself changed, as `git diff --name-status` has it.
    #[track_caller]
    pub(super) fn changed(&self, id: &str) -> String {
        let (base, commit) = (self.pushed(id, "base"), self.pushed(id, "commit"));
        let args = ["diff", "--name-status", "--no-renames", &base, &commit];
        self.git("hub.git", &args).replace('\t', " ")
    }

    /// The task's merge tasks or hook tasks, depending on `kind`, oldest first.
    pub(super) fn steps(&self, id: &str, kind: &str) -> Vec<Value> {
        let mut tasks = self.json(&["list"]).as_array().unwrap().clone();
        tasks.retain(|task| task["parent"] == id && task["type"] == format!("gitcrew.{kind}"));
        tasks.sort_by_key(|task| task["created_at"].to_string());
        tasks
    }

    pub(super) fn briefing(&self, id: &str, attempt: u32) -> String {
        self.lines(&format!("briefing-{id}-{attempt}")).join("\n")
    }
}

/// Each attempt's error, or else its outcome.
pub(super) fn endings(task: &Value) -> Vec<&str> {
    let attempts = task["attempts"].as_array().into_iter().flatten();
    attempts
        .map(|it| it["error"].as_str().or(it["outcome"].as_str()).unwrap())
        .collect()
}

#[track_caller]
pub(super) fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "expected {words:?} in {text:?}");
}

/// Asserts that the task has failed, and that its last error contains `words`.
#[track_caller]
pub(super) fn assert_failed(task: &Value, words: &str) {
    assert_eq!(task["state"], "failed", "{task:#}");
    assert_says(endings(task).last().unwrap(), words);
}
