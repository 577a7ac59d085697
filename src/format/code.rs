//! A task's `code`: the checkout that it asks for, and the commit that an attempt left.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::builtin::Builtin;
use super::document::Document;
use super::ids::{self, Token};
use super::record::Ending;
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

/// The prefix of every task's branch.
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

/// Sets a field of a task. `code.repo`, `code.base` and `code.merge` each change one part of its `code`.
pub(crate) fn set_field(task: &mut Document, key: &str, value: Box<RawValue>) {
    let part = key
        .strip_prefix("code.")
        .filter(|part| ["repo", "base", "merge"].contains(part));
    let Some(part) = part else {
        return task.set_raw(key, value);
    };
    let known = task.get("code").filter(|raw| !fields::is_off(raw));
    let mut code = known.and_then(fields::object).unwrap_or_default();
    if let Some(name) = known
        .and_then(|raw| fields::name(raw).ok())
        .filter(|it| !it.eq_ignore_ascii_case("true"))
    {
        code.set("repo", &name);
    }
    code.set_raw(part, value);
    match code
        .entries()
        .all(|(key, raw)| key == "repo" && fields::name(raw).as_deref() == Ok(THIS_REPO))
    {
        true => task.set("code", &true),
        false => task.set("code", &code),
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

/// Says so if `name`, which is no branch yet, looks like a slip for the `default` branch.
pub(crate) fn typo(name: &str, default: Option<&str>) -> Option<String> {
    let other_usual = default.filter(|_| ["main", "master"].contains(&name));
    let near = text::closest(
        name.strip_prefix("origin/").unwrap_or(name),
        default.into_iter(),
    )
    .or(other_usual)?;
    Some(format!(
        "the repository has no branch {name}; did you mean \"{near}\"?"
    ))
}

/// What an attempt pushed: `code` in its entry of `attempts`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Work {
    pub(crate) repo: String,
    /// The task's branch. Only an attempt that completes with changes moves it.
    pub(crate) branch: String,
    pub(crate) commit: String,
    /// The commit against which the task's own changes are shown.
    pub(crate) base: String,
    /// The task's `spec` at the time. After an edit to the task, the next attempt starts afresh.
    pub(crate) spec: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) stat: Option<Stat>,
    /// Whether the attempt was asked for a change, and made none. Somebody must then judge its answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) unchanged: bool,
}

/// The size of a diff, in files and lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stat {
    pub(crate) files: usize,
    pub(crate) added: usize,
    pub(crate) removed: usize,
}

impl Work {
    /// Whether the task has no changes of its own, so that there is nothing to merge.
    pub(crate) fn is_empty(&self) -> bool {
        self.commit == self.base
    }
}

impl std::fmt::Display for Stat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} +{} -{}",
            text::count(self.files, "file"),
            self.added,
            self.removed
        )
    }
}

/// What a checkout starts from. The same commits always give the same files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// The commits that are merged, in this order, to form the base: a branch, the dependencies'
    /// commits and a merge's target.
    pub(crate) upstream: Vec<String>,
    /// The commit that the task's last attempt pushed.
    pub(crate) earlier: Option<String>,
    /// The tip of the task's branch, if a person has pushed commits there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) edited: Option<String>,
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
        self.works()
            .next_back()
            .filter(|work| work.spec == self.spec)
    }

    /// What each attempt pushed, oldest first.
    pub(crate) fn works(&self) -> impl DoubleEndedIterator<Item = &Work> {
        self.attempts.iter().filter_map(|it| it.code.as_deref())
    }

    /// The commit that the task completed with, which has passed its check.
    pub(crate) fn completed_work(&self) -> Option<&Work> {
        let last = self.attempts.last()?;
        let is_done =
            self.has_answer() && last.outcome == Ending::Completed && !self.is_closed_at_source();
        self.work().filter(|_| is_done && last.code.is_some())
    }

    /// Whether its last attempt was asked for a change to its code, and made none.
    pub(crate) fn changed_nothing(&self) -> bool {
        let work = self.attempts.last().and_then(|last| last.code.as_deref());
        work.is_some_and(|work| work.unchanged)
    }

    /// The branch that this task is to be merged into, or that this merge task merges into.
    pub(crate) fn merge_target(&self) -> Option<&str> {
        self.code.as_ref()?.merge.as_deref()
    }

    /// The commit that this merge task or hook task was created for.
    pub(crate) fn step_commit(&self) -> Option<String> {
        Some(self.field("context")?["commit"].as_str()?.to_owned())
    }
}

/// A branch for the task `id`, which differs for each `salt`. It is valid whatever the id, on any file system.
pub(crate) fn work_branch(id: &str, salt: &str) -> String {
    let words = id.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let name = words.join("-").to_lowercase();
    let name = match text::head(&name, 50).trim_end_matches('-') {
        "" => "task",
        name => name,
    };
    let unique = ids::digest(&format!("{id}\n{salt}"), 10);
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
    let into = task.merge_target();
    let title = format!("Run the hook for {}", task.id);
    step(task, work, Builtin::Hook, &title, into).1
}

/// The id of the merge or hook task that follows the attempt with this `token`.
pub(crate) fn step_id(
    task: &Task,
    token: Option<&Token>,
    kind: Builtin,
    into: Option<&str>,
) -> String {
    let attempt = work_branch(&task.id, token.map_or("", |it| &it.0));
    let unique = ids::digest(&format!("{attempt}\n{}", into.unwrap_or("")), 8);
    format!(
        "{}-{}-{unique}",
        text::head(&task.id, 150),
        kind.short_name()
    )
}

fn step(
    task: &Task,
    work: &Work,
    kind: Builtin,
    title: &str,
    into: Option<&str>,
) -> (String, Document) {
    let running = task.claim.as_ref().map(|claim| &claim.token);
    let token = running.or_else(|| task.attempts.last()?.token.as_ref());
    let id = step_id(task, token, kind, into);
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
    step.set(
        "context",
        &serde_json::json!({"commit": work.commit, "branch": work.branch}),
    );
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

    #[test]
    fn a_part_of_code_is_set_beside_the_others() {
        for (before, key, value, after) in [
            ("null", "code.repo", "this", "true"),
            ("true", "code.merge", "main", r#"{"merge":"main"}"#),
            (
                r#""api""#,
                "code.merge",
                "main",
                r#"{"repo":"api","merge":"main"}"#,
            ),
            (
                r#"{"base":"v1"}"#,
                "code.repo",
                "api",
                r#"{"base":"v1","repo":"api"}"#,
            ),
        ] {
            let mut task: Document =
                serde_json::from_str(&format!(r#"{{"code":{before}}}"#)).unwrap();
            set_field(&mut task, key, crate::format::document::raw(value));
            assert_eq!(task.get("code").unwrap().get(), after);
        }
    }

    proptest::proptest! {
        #[test]
        fn any_id_gives_a_valid_branch_of_its_own(id in ".{0,80}", token in ".{0,20}") {
            let branch = work_branch(&id, &token);
            assert!(git2::Reference::is_valid_name(&format!("refs/heads/{branch}")));
            assert_eq!(branch.matches('/').count(), 1);
            assert_ne!(branch, work_branch(&id, &(token + "x")));
        }
    }
}
