//! Paths in the queue: which files are ours, and which paths a task may name.

use std::collections::HashMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{ids, text};

pub(crate) const REGISTRY: &str = "agents.json";
pub(crate) const SETTINGS: &str = "gitcrew.json";
/// The file that tells an agent with only git how to take part. A task may name it as an output.
pub(crate) const GUIDE: &str = "AGENTS.md";

/// The top-level names that steer the queue, now or in a later format.
const CONTROL: &[&str] = &[
    REGISTRY,
    SETTINGS,
    "tasks",
    "inbox",
    "done",
    "agents",
    "flows",
    "runs",
    "schedules",
    "memory",
    "usage",
    "checkpoints",
];

/// The top-level names from which a CI service runs code. `.git*` covers GitHub, GitLab and Gitea.
pub(super) const CI: &[&str] = &[
    ".ci",
    ".circleci",
    ".forgejo",
    ".workflow",
    ".buildkite",
    ".woodpecker",
    ".woodpecker.yml",
    ".woodpecker.yaml",
    ".travis.yml",
    ".drone.yml",
    ".cirrus.yml",
    ".appveyor.yml",
    ".builds",
    ".build.yml",
    ".teamcity",
    ".semaphore",
    ".tekton",
    ".cnb.yml",
    "appveyor.yml",
    "jenkinsfile",
    "azure-pipelines.yml",
    "bitbucket-pipelines.yml",
    "cloudbuild.yaml",
    "buildspec.yml",
];

/// A relative path that stays inside the tree.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct QueuePath(String);

impl QueuePath {
    /// Accepts `./x` and backslashes, as people type them.
    pub(crate) fn parse(typed: &str) -> Result<Self, String> {
        let slashed = typed.trim().replace('\\', "/");
        let refuse = |why| Err(refusal(typed, why));
        if slashed.starts_with(['/', '~']) || slashed.get(1..3) == Some(":/") {
            return refuse("must be relative to the queue's root");
        }
        let parts: Vec<_> = slashed
            .split('/')
            .filter(|part| !matches!(*part, "" | "."))
            .collect();
        if parts.contains(&"..") {
            return refuse("leaves the queue's tree");
        }
        if parts.is_empty() || slashed.ends_with('/') {
            return refuse("must name a file, not a folder");
        }
        if slashed.len() > 1024 || parts.len() > 32 || parts.iter().any(|part| part.len() > 255) {
            return refuse("is over the limit of 1,024 bytes, 32 levels or 255 bytes a name");
        }
        if slashed.contains(char::is_control) {
            return refuse("holds a control character");
        }
        Ok(Self(parts.join("/")))
    }

    /// A path that a task may write: no control file, and valid in anyone's checkout.
    pub(crate) fn parse_output(typed: &str) -> Result<Self, String> {
        let path = Self::parse(typed)?;
        let lower = path.0.to_uppercase().to_lowercase();
        let top = lower.split('/').next().unwrap_or_default();
        let why = if CONTROL.contains(&top) {
            "is one of the queue's control paths; write under results/ or docs/"
        } else if lower.split('/').any(|part| part.starts_with(".git")) {
            "is reserved for git and its hosts"
        } else if CI.contains(&top) {
            "is CI configuration"
        } else if !path.0.split('/').all(is_portable) {
            "isn't a valid file name on Windows and macOS"
        } else {
            return Ok(path);
        };
        Err(refusal(typed, why))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for QueuePath {
    type Error = String;

    fn try_from(path: String) -> Result<Self, String> {
        Self::parse(&path)
    }
}

impl fmt::Display for QueuePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

fn refusal(path: &str, why: &str) -> String {
    format!(
        "the path \"{}\" {why}",
        text::one_line(text::head(path, 200))
    )
}

/// Whether `name` means the same file on Windows, macOS and Linux.
pub(crate) fn is_portable(name: &str) -> bool {
    let base = name
        .split('.')
        .next()
        .unwrap_or_default()
        .trim_end()
        .to_lowercase();
    let numbered = |prefix| {
        base.strip_prefix(prefix)
            .is_some_and(|n: &str| n.len() == 1 && n.as_bytes()[0].is_ascii_digit())
    };
    let device = matches!(
        base.as_str(),
        "con" | "prn" | "aux" | "nul" | "conin$" | "conout$"
    ) || numbered("com")
        || numbered("lpt");
    // Windows reads `GIT~1` as `.git`, and macOS skips these characters when it compares names.
    let short_name = base
        .rsplit_once('~')
        .is_some_and(|(_, n)| n.len() == 1 && n.as_bytes()[0].is_ascii_digit());
    let invisible = |c| matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
    !(device
        || short_name
        || name.ends_with(['.', ' '])
        || name.contains(|c| "<>:\"|?*".contains(c) || invisible(c)))
}

/// Refuses paths that can't coexist in one tree, also on a case-insensitive file system.
pub(crate) fn check_distinct<'a>(
    paths: impl IntoIterator<Item = &'a QueuePath>,
) -> Result<(), String> {
    let mut seen: HashMap<String, (&str, bool)> = HashMap::new();
    for path in paths {
        for (prefix, is_file) in folders(&path.0)
            .map(|folder| (folder, false))
            .chain([(path.as_str(), true)])
        {
            let earlier = *seen
                .entry(prefix.to_lowercase())
                .or_insert((prefix, is_file));
            if earlier != (prefix, is_file) {
                return Err(refusal(&path.0, &format!("clashes with \"{}\"", earlier.0)));
            }
        }
    }
    Ok(())
}

/// The folders above `path`, outermost first.
pub(crate) fn folders(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(at, _)| &path[..at])
}

pub(crate) fn is_task_file(path: &str) -> bool {
    let hidden = path.starts_with('.') || path.contains("/.");
    (path.starts_with("tasks/") || path.starts_with("done/"))
        && !hidden
        && has_extension(path, "json")
}

pub(crate) fn has_extension(path: &str, extension: &str) -> bool {
    path.rsplit_once('.')
        .is_some_and(|(_, found)| found.eq_ignore_ascii_case(extension))
}

pub(crate) fn stem(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

/// A file name, less its extension, that is as close to `id` as every system allows.
pub(crate) fn file_stem_for(id: &str) -> String {
    let safe: String = id
        .chars()
        .map(|c| {
            if c.is_alphanumeric() || "-_.".contains(c) {
                c
            } else {
                '_'
            }
        })
        .collect();
    let safe = text::head(safe.trim_matches('.'), 100);
    if safe == id && is_portable(safe) {
        safe.to_owned()
    } else {
        format!("{}-{}", safe.replace('.', "_"), ids::digest(id, 8))
    }
}
