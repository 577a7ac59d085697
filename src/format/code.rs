//! A task's `code`: the checkout that it asks for, and the commit that an attempt left.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::builtin::Builtin;
use super::document::Document;
use super::ids::{self, Token};
use super::record::{Ending, State};
use super::task::Task;
use super::{fields, path, text};

/// The name of the repository that holds the queue.
pub(crate) const THIS_REPO: &str = "this";

/// Whether an operator's `merge` list has `branch`. An entry that ends in `*` matches by prefix.
pub(crate) fn is_granted(merge: &[String], branch: &str) -> bool {
    merge.iter().any(|granted| {
        granted
            .strip_suffix('*')
            .map_or(granted == branch, |start| branch.starts_with(start))
    })
}

/// The prefix of every branch that an attempt pushes.
pub(crate) const WORK_BRANCHES: &str = "gitcrew-work/";

/// Top-level names from which git hosts read CI configuration. Those of other services are in `path::CI`.
const HOSTS_CI: &[&str] = &[".github", ".gitlab", ".gitlab-ci.yml", ".gitea", ".gitee"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Code {
    /// One of the operator's names for repositories, never an address.
    pub(crate) repo: String,
    /// The branch, tag or commit to start from.
    pub(crate) base: Option<String>,
    /// The branch to merge into once the task has completed.
    pub(crate) merge: Option<String>,
}

impl Code {
    /// `true`, a repository's name, or `{repo, base, merge}`.
    pub(super) fn parse(raw: &RawValue) -> Result<Option<Self>, String> {
        let mut code = Self {
            repo: THIS_REPO.to_owned(),
            base: None,
            merge: None,
        };
        let expected = "expected true, a repository's name, or {\"repo\", \"base\", \"merge\"}";
        match (fields::object(raw), fields::name(raw)) {
            // Refuse `{}`. Reading it as "no code" would discard the task's edits.
            (Some(object), _) if object.entries().next().is_none() => {
                return Err(
                    "write true for a checkout of this repository, or false for none".to_owned(),
                );
            }
            _ if fields::is_off(raw) => return Ok(None),
            (Some(object), _) => {
                for (key, raw) in object.entries().filter(|(_, raw)| !fields::is_off(raw)) {
                    let name = fields::name(raw)
                        .map_err(|_| format!("`{}` must be a name", text::head(key, 40)));
                    match key {
                        "repo" => code.repo = name?,
                        "base" => code.base = Some(name?),
                        "merge" => code.merge = Some(name?),
                        _ => return Err(format!("{expected}, not `{}`", text::head(key, 40))),
                    }
                }
            }
            (_, Ok(name)) if !name.eq_ignore_ascii_case("true") => code.repo = name,
            (_, Err(_)) if raw.get() != "true" => return Err(expected.to_owned()),
            _ => {}
        }
        for name in code.base.iter().chain(&code.merge) {
            check_name(name)?;
        }
        Ok(Some(code))
    }
}

/// Refuses what can't be the name of a branch or a tag.
pub(crate) fn check_name(name: &str) -> Result<(), String> {
    let full = format!("refs/heads/{}", name.replace('\0', " "));
    let hint = if name.contains('*') {
        "; name one branch, as patterns are only for worker.toml"
    } else if name.starts_with("refs/") {
        "; leave out refs/heads/ or refs/tags/"
    } else if name.starts_with('-') || name == "HEAD" || !git2::Reference::is_valid_name(&full) {
        ""
    } else {
        return Ok(());
    };
    let name = text::one_line(text::head(name, 100));
    Err(format!("\"{name}\" isn't a valid branch name{hint}"))
}

/// The error message for a `name` that isn't among `branches`.
pub(crate) fn no_branch<'a>(name: &str, branches: impl Iterator<Item = &'a str>) -> String {
    let hint = text::closest(name.strip_prefix("origin/").unwrap_or(name), branches)
        .map_or("make it first".to_owned(), |near| {
            format!("did you mean \"{near}\"?")
        });
    format!("the repository has no branch {name}; {hint}")
}

/// What an attempt pushed: `code` in its entry of `attempts`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Work {
    pub(crate) repo: String,
    pub(crate) branch: String,
    pub(crate) commit: String,
    /// The commit against which the task's own changes are shown.
    pub(crate) base: String,
    /// The task's `spec` at the time. After an edit to the task, the next attempt starts afresh.
    pub(crate) spec: String,
}

/// What a checkout starts from. The same commits always give the same files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// The commits that are merged, in this order, to form the base: a branch, the dependencies'
    /// commits and a merge's target.
    pub(crate) upstream: Vec<String>,
    /// The commit that the task's last attempt pushed.
    pub(crate) earlier: Option<String>,
}

/// The kinds of file that git and a checkpoint keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mode {
    File,
    Executable,
    Link,
}

impl Task {
    /// The latest work pushed, however its attempt ended. `None` if the task has been edited since.
    pub(crate) fn work(&self) -> Option<&Work> {
        let last = self.attempts.iter().rev().find_map(|it| it.code.as_deref());
        last.filter(|work| work.spec == self.spec)
    }

    /// The commit that the task completed with, which has passed its check.
    pub(crate) fn completed_work(&self) -> Option<&Work> {
        let last = self.attempts.last()?;
        let is_done = self.state == State::Completed && last.outcome == Ending::Completed;
        self.work().filter(|_| is_done && last.code.is_some())
    }

    /// The commit that this merge task or hook task was created for.
    pub(crate) fn step_commit(&self) -> Option<String> {
        Some(self.field("context")?["commit"].as_str()?.to_owned())
    }
}

/// The branch of the attempt that holds `token`. It is valid whatever the id, on any file system.
pub(crate) fn work_branch(id: &str, token: &Token) -> String {
    let words = id.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let name = words.join("-").to_lowercase();
    let name = match text::head(&name, 50).trim_end_matches('-') {
        "" => "task",
        name => name,
    };
    let unique = ids::digest(&format!("{id}\n{token}"), 10);
    format!("{WORK_BRANCHES}{name}-{unique}")
}

/// The id and the document of the merge task for `work`, which `task` completed with.
pub(crate) fn merge_step(task: &Task, work: &Work, into: &str) -> (String, Document) {
    let title = format!("Merge {} into {into}", task.id);
    let (id, mut step) = step(task, work, Builtin::Merge, &title, Some(into));
    task.check.iter().for_each(|check| step.set("check", check));
    (id, step)
}

/// The hook task, which runs the operator's hook for `work`.
pub(crate) fn hook_step(task: &Task, work: &Work) -> Document {
    let into = task.code.as_ref().and_then(|code| code.merge.as_deref());
    let title = format!("Run the hook for {}", task.id);
    step(task, work, Builtin::Hook, &title, into).1
}

fn step(
    task: &Task,
    work: &Work,
    kind: Builtin,
    title: &str,
    into: Option<&str>,
) -> (String, Document) {
    let unique = ids::digest(&format!("{}\n{}", work.branch, into.unwrap_or("")), 8);
    let verb = kind.short_name();
    let id = format!("{}-{verb}-{unique}", text::head(&task.id, 150));
    let base = task.code.as_ref().and_then(|code| code.base.as_deref());
    let mut code = Document::default();
    for (key, name) in [("repo", Some(&*work.repo)), ("base", base), ("merge", into)] {
        name.iter().for_each(|name| code.set(key, name));
    }
    let mut step = Document::default();
    step.set("id", &id);
    step.set("title", title);
    step.set("type", &kind);
    step.set("parent", &task.id);
    step.set("depends_on", &[&task.id]);
    step.set("code", &code);
    // Pin the commit, so that an unreviewed commit can't replace a reviewed one.
    step.set("context", &serde_json::json!({"commit": work.commit}));
    // Outrank the parent's batch, so that the batch's later tasks start from the merged code.
    step.set("priority", &(task.priority + 1.0));
    for key in ["group", "timeout_seconds"] {
        let copied = task.document.get(key);
        copied.iter().for_each(|raw| step.set(key, raw));
    }
    (id, step)
}

pub(crate) fn not_for_code(branch: &str) -> String {
    format!("{branch} is one of gitcrew's own branches, and nothing is ever merged into it")
}

/// Whether a CI service reads the file at `path` of a repository.
pub(crate) fn is_ci(path: &str) -> bool {
    let top = path.split('/').next().unwrap_or_default();
    let top = top.to_uppercase().to_lowercase();
    path::CI.iter().chain(HOSTS_CI).any(|name| *name == top)
}

/// `text` as a commit's message, in which nothing tells a CI service to skip the commit.
pub(crate) fn commit_message(text: &str) -> String {
    let mut message = text::inert(text.trim());
    let lower = message.to_ascii_lowercase();
    for (marker, joint) in [("skip-checks", 4), ("no_ci", 2)] {
        for (at, _) in lower.match_indices(marker) {
            message.replace_range(at + joint..=at + joint, " ");
        }
    }
    // The other markers differ between CI services, but are all in square brackets.
    let letters: String = message.to_uppercase();
    let letters: String = letters.chars().filter(|c| c.is_alphabetic()).collect();
    if letters.contains("SKIP") || letters.contains("NOCI") {
        message = message.replace('[', "(").replace(']', ")");
    }
    message + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_skip_ci_survives_in_a_message() {
        for (text, message) in [
            ("Fix [skip ci]", "Fix (skip ci)"),
            ("[CI SKIP] [no ci]", "(CI SKIP) (no ci)"),
            ("[No CI]", "(No CI)"),
            ("[[skip actions]]", "((skip actions))"),
            ("é\n\n\nSkip-Checks: true", "é\n\n\nSkip Checks: true"),
            ("***NO_CI***", "***NO CI***"),
            ("Read a[0]\0", "Read a[0]\\u{0}"),
        ] {
            assert_eq!(commit_message(text), format!("{message}\n"));
        }
    }

    proptest::proptest! {
        #[test]
        fn any_id_gives_a_valid_branch_of_its_own(id in ".{0,80}", token in ".{0,20}") {
            let branch = work_branch(&id, &Token(token.clone()));
            assert!(git2::Reference::is_valid_name(&format!("refs/heads/{branch}")));
            assert_eq!(branch.matches('/').count(), 1);
            assert_ne!(branch, work_branch(&id, &Token(token + "x")));
        }
    }
}
