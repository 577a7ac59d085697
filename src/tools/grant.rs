//! Which tools the operator has granted.

use std::collections::BTreeSet;
use std::sync::Once;

use super::kit::Kit;
use super::specs;
use super::web::WebKit;
use crate::config::ExecutorConfig;
use crate::config::agent::SubtaskConfig;
use crate::format::text;
use crate::mcp_client::Catalogue;

/// Everything that is set up.
const DEFAULT: &str = "default";
/// In the order in which they are offered. MCP's tools come and go, so they are last, where a
/// change spoils least of a provider's prompt cache.
pub(super) const GROUPS: [&str; 15] = [
    "files",
    "shell",
    "computer",
    "time",
    "tasks",
    "ask",
    "memory",
    "notes",
    "reminders",
    "talk",
    "hiring",
    "rest",
    "notify",
    "web",
    "mcp",
];
/// An agent with no role gets these only if the operator names them.
pub(super) const FOR_ROLES: [&str; 5] = ["notes", "reminders", "talk", "hiring", "rest"];
/// It reads every task's history and outlasts its own task, so the operator must name it.
const NOT_BY_DEFAULT: &str = "memory";

/// A worker's `tools`, checked, with the settings that they need.
pub(crate) struct Grant {
    has_default: bool,
    /// Asked for by name: a family, with one tool of it or else all.
    named: BTreeSet<(&'static str, Option<String>)>,
    pub(super) web: WebKit,
    pub(super) subtasks: SubtaskConfig,
    pub(super) catalogue: Catalogue,
    /// Says once that `default` has to do without commands.
    pub(super) no_commands: Once,
    /// The families that aren't set up, each with what it lacks.
    lacking: Vec<(&'static str, &'static str)>,
}

impl Grant {
    pub(crate) fn new(config: &ExecutorConfig, catalogue: Catalogue) -> Result<Self, String> {
        let needs = [
            ("web", config.web_hosts.is_empty(), "`web_hosts`"),
            (
                "tasks",
                config.subtasks.types.is_empty(),
                "`types` under [subtasks]",
            ),
            ("mcp", catalogue.is_empty(), "a server under [mcp]"),
        ];
        let lacking = needs.into_iter().filter(|(_, is_missing, _)| *is_missing);
        let mut grant = Self {
            has_default: false,
            named: BTreeSet::new(),
            web: WebKit::new(&config.web_hosts)?,
            subtasks: config.subtasks.clone(),
            catalogue,
            no_commands: Once::new(),
            lacking: lacking.map(|(group, _, need)| (group, need)).collect(),
        };
        for kind in &mut grant.subtasks.types {
            *kind = kind.trim().to_lowercase();
        }
        for name in &config.tools {
            grant.add(&name.trim().to_lowercase())?;
        }
        Ok(grant)
    }

    fn add(&mut self, name: &str) -> Result<(), String> {
        if name == DEFAULT {
            self.has_default = true;
            return Ok(());
        }
        let mut known = Vec::new();
        for group in GROUPS {
            let tools = match group {
                "web" => self.web.specs(),
                _ => specs::of(group),
            };
            known.push((group, None));
            known.extend(tools.into_iter().map(|tool| (group, Some(tool.name))));
        }
        let names = known
            .iter()
            .map(|(group, tool)| tool.as_deref().unwrap_or(group));
        let Some(at) = names.clone().position(|known| known == name) else {
            let hint = match text::closest(name, names.chain([DEFAULT])) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => format!(
                    "give `{DEFAULT}`, a tool's name, or one of {}",
                    GROUPS.join(", ")
                ),
            };
            return Err(format!(
                "unknown tool `{}` in `tools`: {hint}",
                text::one_line(name)
            ));
        };
        let (group, tool) = known.swap_remove(at);
        if let Some(need) = self.lack(group) {
            return Err(format!("`{name}` in `tools` needs {need} in worker.toml"));
        }
        self.named.insert((group, tool));
        Ok(())
    }

    fn lack(&self, group: &str) -> Option<&'static str> {
        let found = self.lacking.iter().find(|(lacking, _)| *lacking == group);
        found.map(|(_, need)| *need)
    }

    /// Whether any of the family was asked for by name, so that doing without it is an error.
    pub(super) fn names(&self, group: &str) -> bool {
        self.named.iter().any(|(named, _)| *named == group)
    }

    pub(super) fn includes(&self, group: &str) -> bool {
        self.names(group) || self.is_by_default(group) && self.lack(group).is_none()
    }

    fn is_by_default(&self, group: &str) -> bool {
        self.has_default && group != NOT_BY_DEFAULT
    }

    /// For a family that it [includes](Self::includes).
    pub(super) fn allows(&self, group: &str, tool: &str) -> bool {
        let mut named = self.named.iter();
        self.is_by_default(group)
            || named.any(|(of, one)| *of == group && one.as_deref().is_none_or(|one| one == tool))
    }
}
