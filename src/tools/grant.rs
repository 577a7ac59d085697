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

/// The name in `tools` that grants every tool group that is set up, except `NOT_BY_DEFAULT`.
const DEFAULT: &str = "default";
/// The tool groups, in the order in which the model sees them. MCP tools come and go, so they are last, where
/// a change invalidates the least of a provider's prompt cache.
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
/// This group reads every task's history, and its writes outlast the task, so the operator must name it.
const NOT_BY_DEFAULT: &str = "memory";

/// A worker's `tools`, checked, with the settings that they need.
pub(crate) struct Grant {
    has_default: bool,
    /// What was granted by name: a tool group, with one of its tools or `None` for all.
    named: BTreeSet<(&'static str, Option<String>)>,
    pub(super) web: WebKit,
    pub(super) subtasks: SubtaskConfig,
    pub(super) catalogue: Catalogue,
    /// Guards the one-time warning that `default` includes no commands, because the computer can't run any.
    pub(super) no_commands: Once,
    /// The tool groups that aren't set up, each with the setting that it lacks.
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

    /// Whether the group or any of its tools was granted by name. If so, doing without the group is an error.
    pub(super) fn names(&self, group: &str) -> bool {
        self.named.iter().any(|(named, _)| *named == group)
    }

    pub(super) fn includes(&self, group: &str) -> bool {
        self.names(group) || self.is_by_default(group) && self.lack(group).is_none()
    }

    fn is_by_default(&self, group: &str) -> bool {
        self.has_default && group != NOT_BY_DEFAULT
    }

    /// Whether `tool` is granted. `group` must be one that the grant [includes](Self::includes).
    pub(super) fn allows(&self, group: &str, tool: &str) -> bool {
        let mut named = self.named.iter();
        self.is_by_default(group)
            || named.any(|(of, one)| *of == group && one.as_deref().is_none_or(|one| one == tool))
    }
}
