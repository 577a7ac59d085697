//! A role's `skills`, which narrow the tools that the operator granted.

use super::grant::{FOR_ROLES, GROUPS, Grant};
use super::kit::Kit;
use super::notify::{self, NOTIFY};
use super::specs;
use crate::attempt::Attempt;
use crate::format::builtin::Builtin;
use crate::format::role::Role;
use crate::format::text;

/// Tool names used by roles that were written for other frameworks, each with gitcrew's name for the tool.
const SYNONYMS: [(&str, &str); 6] = [
    ("list_roles", "list_colleagues"),
    ("talk_to_client", "ask_person"),
    ("post_job_posting", "hire"),
    ("list_candidates", "list_hires"),
    ("get_task_status", "list_tasks"),
    ("recall_preferences", "recall_preference"),
];
const UNKNOWN: &str = "there is no such tool";
/// The only tool of the `tasks` group that a role gets without `can_delegate`, since it hands out no work.
const LOOKS_ONLY: &str = "list_tasks";
static UNHEARD: std::sync::Once = std::sync::Once::new();

/// Whether this attempt may have the tool group. Built-in tasks get fewer groups, since they need an answer
/// and no side effects.
pub(super) fn suits(grant: &Grant, attempt: &Attempt, group: &str) -> bool {
    let role = attempt.snapshot.team.role(attempt.agent());
    match attempt.task().builtin() {
        Some(Builtin::Summary | Builtin::Hire) if !matches!(group, "time" | "notes") => false,
        _ if group == NOTIFY => {
            let is_wanted = grant.names(NOTIFY) || notify::is_called_for(attempt);
            let is_heard = notify::is_heard(attempt);
            if is_wanted && !is_heard {
                UNHEARD.call_once(|| tracing::warn!("the `notify` tool is withheld, since no target takes messages; set GITCREW_NOTIFY, or [notify.NAME] in worker.toml"));
            }
            is_wanted && is_heard
        }
        _ if !FOR_ROLES.contains(&group) => true,
        Some(Builtin::Ask) if group != "notes" => false,
        _ => role.is_some() || (grant.names(group) && group != "hiring"),
    }
}

/// Whether the attempt's role asks for this tool.
pub(super) fn asks_for(attempt: &Attempt, group: &str, tool: &str) -> bool {
    attempt
        .snapshot
        .team
        .role(attempt.agent())
        .is_none_or(|role| {
            let is_it = |skill: &String| names(skill, group, tool);
            may_have(role, group, tool)
                && !role.without.iter().any(is_it)
                && role
                    .skills
                    .as_ref()
                    .is_none_or(|skills| skills.iter().any(is_it))
        })
}

fn names(skill: &str, group: &str, tool: &str) -> bool {
    skill == group || skill.eq_ignore_ascii_case(tool) || SYNONYMS.contains(&(skill, tool))
}

fn may_have(role: &Role, group: &str, tool: &str) -> bool {
    match group {
        "tasks" => role.can_delegate || tool == LOOKS_ONLY,
        "hiring" => role.can_hire,
        _ => true,
    }
}

impl Grant {
    /// Whether `name` is a known tool or tool group. A typo in `without` would leave a tool available.
    pub(crate) fn knows(&self, role: &Role, name: &str) -> bool {
        self.withholds(role, name)
            .is_none_or(|why| !why.starts_with(UNKNOWN))
    }

    /// Why `role` gets no tool for `skill`, or `None` if it gets one.
    pub(crate) fn withholds(&self, role: &Role, skill: &str) -> Option<String> {
        const UNGRANTED: &str = "this worker's `tools` don't grant it";
        // The MCP servers' tools are known only once the servers run, so these names can't be checked.
        if skill == "mcp" || skill.starts_with("mcp_") {
            return (!self.includes("mcp")).then(|| UNGRANTED.to_owned());
        }
        let tools = GROUPS.into_iter().flat_map(|group| {
            let specs = match group {
                "web" => self.web.specs(),
                _ => specs::of(group),
            };
            specs.into_iter().map(move |spec| (group, spec.name))
        });
        let tools: Vec<_> = tools.collect();
        let named = || {
            tools
                .iter()
                .filter(|(group, tool)| names(skill, group, tool))
        };
        let granted =
            || named().filter(|(group, tool)| self.includes(group) && self.allows(group, tool));
        if named().next().is_none() {
            let known = tools.iter().map(|(_, tool)| tool.as_str()).chain(GROUPS);
            let near = text::closest(skill, known).map(|near| format!(" (did you mean `{near}`?)"));
            Some(format!("{UNKNOWN}{}", near.unwrap_or_default()))
        } else if granted().next().is_none() {
            Some(UNGRANTED.to_owned())
        } else if !granted().any(|(group, tool)| may_have(role, group, tool)) {
            let is_hiring = granted().any(|(group, _)| *group == "hiring");
            Some(format!(
                "that takes `{}`",
                if is_hiring {
                    "can_hire"
                } else {
                    "can_delegate"
                }
            ))
        } else {
            None
        }
    }
}
