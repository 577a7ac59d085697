//! `agents/NAME.yaml`: who an agent is.

#[cfg(test)]
mod tests;

use super::document::Flaw;
use super::yaml::{self, Entry, Node, Shape};
use super::{path, registry, text};

pub(crate) const FOLDER: &str = "agents";
/// The stem of the file whose keys every role starts from.
const BASE: &str = "base";

const ALIAS_BYTES: usize = 64;
const LINE_BYTES: usize = 2_000;
const PROMPT_BYTES: usize = 64 * 1024;
const MOST_NAMES: usize = 200;
const MOST_WARNINGS: usize = 20;

/// Each key, with what other tools call it, without case or separators.
const KEYS: [(&str, &[&str]); 9] = [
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
];

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Role {
    /// The agent's id.
    pub(crate) name: String,
    pub(crate) alias: Option<String>,
    /// What it is for, in a line.
    pub(crate) role: Option<String>,
    pub(crate) system_prompt: Option<String>,
    /// Only a wish: the worker's operator decides.
    pub(crate) model: Option<String>,
    pub(crate) temperature: Option<f64>,
    /// The tools and families that it asks for, in lower case. `None` asks for all.
    pub(crate) skills: Option<Vec<String>>,
    pub(crate) can_delegate: bool,
    /// In lower case.
    pub(crate) capabilities: Vec<String>,
    /// Whether it has that key, even if empty. If not, the registry says what the agent takes.
    pub(crate) lists_capabilities: bool,
}

/// One file, before it is laid over the base.
#[derive(Clone, Debug, Default)]
pub(crate) struct RoleFile {
    /// The keys that it sets, with values that [`Role::set`] has taken.
    entries: Vec<Entry>,
    /// Known even of a file with errors, so that an agent can't escape its role by that name.
    pub(crate) alias: Option<String>,
    /// Why no agent may run with it.
    pub(crate) errors: Vec<Flaw>,
    pub(crate) warnings: Vec<Flaw>,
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
    pub(crate) fn unreadable(flaw: Flaw) -> Self {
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
        read.warnings.truncate(MOST_WARNINGS);
        read.errors.truncate(MOST_WARNINGS);
        read
    }

    /// The role of the agent `stem`. A key of its own replaces the base's, whole.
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
        for entry in entries {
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

    /// In a queue the file's name is the agent's id, since that is all that a broken file still has.
    pub(crate) fn named_by(mut self, file: &str) -> Self {
        let stem = path::stem(file);
        let typed = self.entries.iter().find(|entry| entry.key == "name");
        let typed = typed.and_then(|entry| Some((entry, entry.value.text()?.trim())));
        if let Err(why) = registry::check_agent_id(stem) {
            self.errors
                .push(Flaw::new(format!("{why}; rename the file")));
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

    /// A slip would leave the agent without its prompt, or with tools that it wasn't meant to have.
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
    fn set(&mut self, entry: &Entry) -> Result<(), Flaw> {
        let value = &entry.value;
        let set = match entry.key.as_str() {
            "name" => line(value, LINE_BYTES).map(|name| {
                self.name = name.unwrap_or_else(|| self.name.clone());
            }),
            "alias" => alias(value).map(|alias| self.alias = alias),
            "role" => line(value, LINE_BYTES).map(|role| self.role = role),
            "system_prompt" => prose(value, PROMPT_BYTES).map(|text| self.system_prompt = text),
            "model" => line(value, LINE_BYTES).map(|model| self.model = model),
            "temperature" => temperature(value).map(|degree| self.temperature = degree),
            "skills" => skills(value).map(|skills| self.skills = skills),
            "can_delegate" => switch(value).map(|is_on| self.can_delegate = is_on),
            "capabilities" => names(value).map(|names| {
                (self.capabilities, self.lists_capabilities) = (names, true);
            }),
            _ => Ok(()),
        };
        set.map_err(|flaw| Flaw {
            place: flaw.place.or(entry.place),
            cause: format!("`{}`: {}", entry.key, flaw.cause),
        })
    }
}

fn entries(file: &str, node: Node) -> Result<Vec<Entry>, Flaw> {
    match node.shape {
        Shape::Map(entries) => Ok(entries),
        Shape::Null if is_base(file) => Ok(Vec::new()),
        Shape::Null => Err(Flaw::new(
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

/// `None` if it is blank, which takes back what the base says.
fn prose(node: &Node, most_bytes: usize) -> Result<Option<String>, Flaw> {
    let typed = match &node.shape {
        Shape::Null => "",
        Shape::Scalar(typed, _) => typed.trim(),
        Shape::List(_) | Shape::Map(_) => {
            return Err(node.flaw(
                "expected text; put it in quotes, or write `|` after the key and indent the lines",
            ));
        }
    };
    if typed.len() > most_bytes {
        return Err(node.flaw(format!("longer than the limit of {most_bytes} bytes")));
    }
    Ok((!typed.is_empty()).then(|| typed.to_owned()))
}

fn line(node: &Node, most_bytes: usize) -> Result<Option<String>, Flaw> {
    Ok(prose(node, most_bytes)?.map(|text| text::one_line(&text)))
}

fn alias(node: &Node) -> Result<Option<String>, Flaw> {
    match line(node, ALIAS_BYTES)? {
        Some(alias) if alias.contains([',', '，']) => {
            Err(node.flaw("expected one name, with no comma"))
        }
        alias => Ok(alias),
    }
}

fn temperature(node: &Node) -> Result<Option<f64>, Flaw> {
    let refuse = || node.flaw("expected a number from 0 to 2, as in 0.7");
    let typed = prose(node, LINE_BYTES).map_err(|_| refuse())?;
    let number = |typed: String| typed.parse().ok().filter(|n| (0.0..=2.0).contains(n));
    typed
        .map(|typed| number(typed).ok_or_else(refuse))
        .transpose()
}

fn switch(node: &Node) -> Result<bool, Flaw> {
    let typed = prose(node, LINE_BYTES).map(|typed| typed.unwrap_or_default().to_lowercase());
    match typed.as_deref() {
        Ok("true" | "yes" | "on" | "1") => Ok(true),
        Ok("false" | "no" | "off" | "0" | "") => Ok(false),
        _ => Err(node.flaw("expected true or false")),
    }
}

/// An empty list asks for no tools, and so does a key with nothing after it.
fn skills(node: &Node) -> Result<Option<Vec<String>>, Flaw> {
    let mut skills = names(node)?;
    skills.retain(|skill| skill != "none");
    let is_all = |skill: &String| matches!(skill.as_str(), "all" | "default" | registry::ANY);
    Ok((!skills.iter().any(is_all)).then_some(skills))
}

/// A list of names or of `{name, description}`, or names with commas between them.
fn names(node: &Node) -> Result<Vec<String>, Flaw> {
    let items = match &node.shape {
        Shape::List(items) => items.as_slice(),
        _ => std::slice::from_ref(node),
    };
    let mut typed = Vec::new();
    for item in items {
        let refuse = || item.flaw("expected a list of names, or of `name` and `description`");
        let named = match &item.shape {
            Shape::Map(entries) => {
                let is_other = |entry: &&Entry| !matches!(&*entry.key, "name" | "description");
                if let Some(other) = entries.iter().find(is_other) {
                    let key = text::one_line(text::head(&other.key, 80));
                    return Err(other.flaw(format!(
                        "unknown key `{key}`: an item has only `name` and `description`"
                    )));
                }
                let name = entries.iter().find(|entry| entry.key == "name");
                &name.ok_or_else(refuse)?.value
            }
            _ => item,
        };
        let name = line(named, LINE_BYTES).map_err(|_| refuse())?;
        // A colon with no space, or a list that lost its indent, makes one long name.
        let is_mangled = |name: &String| {
            name.contains('：') || name.starts_with("name:") || name.contains(" - ")
        };
        if name.as_ref().is_some_and(is_mangled) {
            return Err(refuse());
        }
        typed.extend(name.map(|name| name.replace('、', ",")));
    }
    match registry::capabilities(typed) {
        names if names.len() > MOST_NAMES => {
            Err(node.flaw(format!("more than the limit of {MOST_NAMES} names")))
        }
        names => Ok(names),
    }
}
