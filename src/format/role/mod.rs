//! `agents/NAME.yaml`: who an agent is.

pub(crate) mod edit;
#[cfg(test)]
mod tests;
mod values;

use std::sync::Arc;

use super::agenda::hours::{self, Hours};
use super::agenda::interests::Interests;
use super::agenda::zone;
use super::document::ParseError;
use super::yaml::{self, Entry, Node, Shape};
use super::{path, registry, text};
use values::{LINE_BYTES, alias, line, names, number, parsed, prose, skills, switch};

pub(crate) const FOLDER: &str = "agents";
/// The stem of the file whose keys every role starts from.
const BASE: &str = "base";

const PROMPT_BYTES: usize = 64 * 1024;
const INTRODUCTION_BYTES: usize = 500;
const MOST_WARNINGS: usize = 20;

/// Each key, with what other tools call it, without case or separators.
const KEYS: [(&str, &[&str]); 21] = [
    ("name", &[]),
    ("alias", &["nickname", "displayname", "aliases"]),
    ("role", &[]),
    (
        "system_prompt",
        &["prompt", "system", "systemmessage", "instructions"],
    ),
    ("model", &["llm", "modelname"]),
    ("temperature", &["temp"]),
    ("skills", &["tools", "allowedtools"]),
    ("can_delegate", &["delegate", "allowdelegation"]),
    ("capabilities", &["can", "capability", "types"]),
    ("without", &["disallowedtools", "deniedtools", "except"]),
    ("active", &["enabled", "disabled", "inactive"]),
    ("can_hire", &[]),
    ("hours", &["workinghours", "workhours", "shift", "schedule"]),
    ("days", &["workingdays", "workdays", "weekdays"]),
    ("timezone", &["tz", "zone"]),
    ("daily_summary", &[]),
    ("keywords", &["interests", "interestkeywords", "triggers"]),
    ("threshold", &["saliencethreshold"]),
    ("hired_by", &[]),
    ("hired_at", &[]),
    ("dismissed_by", &[]),
];

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Role {
    /// The agent's id.
    pub(crate) name: String,
    pub(crate) alias: Option<String>,
    /// The role's purpose, in one line.
    pub(crate) role: Option<String>,
    pub(crate) system_prompt: Option<String>,
    /// Only a request: the worker's operator decides.
    pub(crate) model: Option<String>,
    pub(crate) temperature: Option<f64>,
    /// The tools and tool groups that the role asks for, in lower case. `None` asks for all.
    pub(crate) skills: Option<Vec<String>>,
    pub(crate) can_delegate: bool,
    /// In lower case.
    pub(crate) capabilities: Vec<String>,
    /// Whether `capabilities` is set, even to an empty list. If not, the registry says what the agent takes.
    pub(crate) lists_capabilities: bool,
    /// The tools and tool groups that the role doesn't get, whatever `skills` says.
    pub(crate) without: Vec<String>,
    /// An inactive role takes no task, and nothing wakes it.
    pub(crate) is_inactive: bool,
    pub(crate) can_hire: bool,
    pub(crate) hours: Hours,
    pub(crate) skips_summary: bool,
    pub(crate) interests: Interests,
    pub(crate) hired_by: Option<String>,
    pub(crate) hired_at: Option<String>,
    /// Who dismissed the role. Only a person can reactivate a dismissed role.
    pub(crate) dismissed_by: Option<String>,
}

/// One file, before it is laid over the base.
#[derive(Clone, Debug, Default)]
pub(crate) struct RoleFile {
    /// The keys that the file sets, with values that [`Role::set`] has accepted.
    entries: Vec<Entry>,
    pub(crate) bytes: Arc<[u8]>,
    /// Read even from a file with errors, so that an agent can't run under its alias without its role.
    pub(crate) alias: Option<String>,
    /// While there are any errors, no agent may run with this role.
    pub(crate) errors: Vec<ParseError>,
    pub(crate) warnings: Vec<ParseError>,
}

/// Editors and macOS leave hidden files beside the real ones.
pub(crate) fn is_file(path: &str) -> bool {
    let name = path.strip_prefix("agents/");
    name.is_some_and(|name| !name.contains('/') && !name.starts_with('.')) && yaml::is_file(path)
}

pub(crate) fn is_base(file: &str) -> bool {
    path::stem(file).eq_ignore_ascii_case(BASE)
}

impl RoleFile {
    pub(crate) fn unreadable(flaw: ParseError) -> Self {
        Self {
            errors: vec![flaw],
            ..Self::default()
        }
    }

    pub(crate) fn parse(file: &str, bytes: &[u8]) -> Self {
        let mut read = match yaml::parse(bytes).and_then(|node| entries(file, node)) {
            Ok(entries) => Self::of(file, &entries),
            Err(flaw) => Self {
                alias: alias_line(bytes),
                ..Self::unreadable(flaw)
            },
        };
        read.bytes = bytes.into();
        read.warnings.truncate(MOST_WARNINGS);
        read.errors.truncate(MOST_WARNINGS);
        read
    }

    /// The role of the agent `stem`: this file laid over `base`. A key here replaces the base's whole value.
    pub(crate) fn over(&self, base: Option<&Self>, stem: &str) -> Role {
        let mut role = Role {
            name: stem.to_owned(),
            ..Role::default()
        };
        for entry in base
            .into_iter()
            .chain([self])
            .flat_map(|file| &file.entries)
        {
            let _ = role.set(entry);
        }
        role
    }

    fn of(file: &str, entries: &[Entry]) -> Self {
        let (mut read, mut role) = (Self::default(), Role::default());
        for entry in entries.iter().filter(|entry| entry.key != "$schema") {
            let key = entry.key.as_str();
            if KEYS.iter().all(|(known, _)| *known != key) {
                read.note_unknown(entry, entries);
            } else if is_base(file) && matches!(key, "name" | "alias") {
                let cause = format!("`{key}` is ignored here, since roles can't share one");
                read.warnings.push(entry.flaw(cause));
            } else if let Err(flaw) = role.set(entry) {
                read.errors.push(flaw);
            } else {
                read.entries.push(entry.clone());
            }
        }
        read.alias = role.alias;
        read
    }

    /// Checks that the file's stem is a valid agent id that agrees with `name`. In a queue the stem
    /// is the agent's id, since even a broken file has one.
    pub(crate) fn named_by(mut self, file: &str) -> Self {
        let stem = path::stem(file);
        let typed = self.entries.iter().find(|entry| entry.key == "name");
        let typed = typed.and_then(|entry| Some((entry, entry.value.text()?.trim())));
        if let Err(why) = registry::check_agent_id(stem) {
            self.errors
                .push(ParseError::new(format!("{why}; rename the file")));
        } else if let Some((entry, name)) = typed
            && !name.is_empty()
            && !registry::same_agent(name, stem)
        {
            let name = text::one_line(text::head(name, 80));
            self.errors.push(entry.flaw(format!(
                "`name` is \"{name}\", but the file is that of \"{stem}\"; make them agree, or put a second name in `alias`"
            )));
        }
        self
    }

    /// Records an unknown key as a warning, or as an error if it looks like a typo. A typo could
    /// leave the agent without its prompt, or with tools that it wasn't meant to have.
    fn note_unknown(&mut self, entry: &Entry, all: &[Entry]) {
        let key = text::one_line(text::head(&entry.key, 80));
        let is_absent = |meant: &&str| all.iter().all(|other| other.key != *meant);
        match meant(&entry.key).filter(is_absent) {
            Some(meant) => self
                .errors
                .push(entry.flaw(format!("unknown key `{key}`: did you mean `{meant}`?"))),
            None => self
                .warnings
                .push(entry.flaw(format!("unknown key `{key}`, which is ignored"))),
        }
    }
}

impl Role {
    /// Its name, alias and purpose, in a line for its colleagues.
    pub(crate) fn introduction(&self) -> String {
        let alias = self.alias.iter().map(|alias| format!(" ({alias})"));
        let purpose =
            (self.role.iter()).map(|it| format!(": {}", text::abridge(it, INTRODUCTION_BYTES)));
        format!("{}{}", self.name, String::from_iter(alias.chain(purpose)))
    }

    fn set(&mut self, entry: &Entry) -> Result<(), ParseError> {
        let value = &entry.value;
        let set = match entry.key.as_str() {
            "name" => line(value, LINE_BYTES).map(|name| {
                self.name = name.unwrap_or_else(|| self.name.clone());
            }),
            "alias" => alias(value).map(|alias| self.alias = alias),
            "role" => line(value, LINE_BYTES).map(|role| self.role = role),
            "system_prompt" => prose(value, PROMPT_BYTES).map(|text| self.system_prompt = text),
            "model" => line(value, LINE_BYTES).map(|model| self.model = model),
            "temperature" => number(value, 2.0).map(|degree| self.temperature = degree),
            "skills" => skills(value).map(|skills| self.skills = skills),
            "can_delegate" => switch(value).map(|is_on| self.can_delegate = is_on),
            "capabilities" => names(value).map(|names| {
                (self.capabilities, self.lists_capabilities) = (names, true);
            }),
            "without" => names(value).map(|names| self.without = names),
            "active" => unless(value).map(|is_off| self.is_inactive = is_off),
            "can_hire" => switch(value).map(|is_on| self.can_hire = is_on),
            "hours" => parsed(value, hours::span).map(|span| self.hours.span = span),
            "days" => values::days(value).map(|days| self.hours.days = days),
            "timezone" => parsed(value, zone::parse).map(|zone| self.hours.zone = zone),
            "daily_summary" => unless(value).map(|is_off| self.skips_summary = is_off),
            "keywords" => values::keywords(value).map(|all| self.interests.keywords = all),
            "threshold" => number(value, 1.0).map(|least| self.interests.threshold = least),
            "hired_by" => line(value, LINE_BYTES).map(|by| self.hired_by = by),
            "hired_at" => line(value, LINE_BYTES).map(|at| self.hired_at = at),
            "dismissed_by" => line(value, LINE_BYTES).map(|by| self.dismissed_by = by),
            _ => Ok(()),
        };
        set.map_err(|flaw| ParseError {
            place: flaw.place.or(entry.place),
            cause: format!("`{}`: {}", entry.key, flaw.cause),
        })
    }
}

/// Whether a switch that is on by default is turned off.
fn unless(node: &Node) -> Result<bool, ParseError> {
    Ok(!switch(node)? && !matches!(node.shape, Shape::Null))
}

fn entries(file: &str, node: Node) -> Result<Vec<Entry>, ParseError> {
    match node.shape {
        Shape::Map(entries) => Ok(entries),
        Shape::Null if is_base(file) => Ok(Vec::new()),
        Shape::Null => Err(ParseError::new(
            "the file is empty; give the role at least a `system_prompt`",
        )),
        _ => Err(node.flaw(
            "expected one role, as keys with an ASCII colon and a space, as in `role: Writes scripts`",
        )),
    }
}

/// The alias in a file that isn't valid YAML, if a line plainly gives one.
fn alias_line(bytes: &[u8]) -> Option<String> {
    let text = text::decode(bytes)?;
    let line = text.lines().find(|line| line.starts_with("alias:"))?;
    let Shape::Map(entries) = yaml::parse(line.as_bytes()).ok()?.shape else {
        return None;
    };
    alias(&entries.first()?.value).ok()?
}

fn meant(key: &str) -> Option<&'static str> {
    let bare: String = key.chars().filter(|c| c.is_alphanumeric()).collect();
    let bare = bare.to_lowercase();
    let known = KEYS
        .iter()
        .find(|(key, others)| key.replace('_', "") == bare || others.contains(&bare.as_str()));
    known
        .map(|(key, _)| *key)
        .or_else(|| text::closest(key, KEYS.iter().map(|(key, _)| *key)))
}
