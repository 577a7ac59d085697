//! A task's `code`: the checkout that it asks for, and the commit that an attempt left.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{fields, text};

/// The name of the repository that holds the queue.
pub(crate) const THIS_REPO: &str = "this";
/// The type of the follow-up task that merges a completed task's commit.
pub(crate) const MERGE_STEP: &str = "gitcrew.merge";
/// The type of the follow-up task that runs the operator's hook.
pub(crate) const HOOK_STEP: &str = "gitcrew.hook";

/// Whether `kind` is one of the two types above, which a worker takes by its grants alone.
pub(crate) fn is_step(kind: &str) -> bool {
    kind == MERGE_STEP || kind == HOOK_STEP
}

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
        Ok(Some(code))
    }
}

/// What an attempt pushed: `code` in its entry of `attempts`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Work {
    pub(crate) repo: String,
    pub(crate) branch: String,
    pub(crate) commit: String,
    /// The commit against which the task's own changes are shown.
    pub(crate) base: String,
    /// What the task asked for then. After an edit the next attempt starts afresh.
    #[serde(default)]
    pub(crate) spec: String,
}

/// What a checkout starts from. The same commits always give the same files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// Merged in this order, they are the base: a branch, dependencies' commits, a merge's target.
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
