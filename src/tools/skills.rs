//! A role's `skills`, which narrow the tools that the operator granted.

use super::grant::{FAMILIES, Grant};
use super::kit::Kit;
use super::specs;
use crate::attempt::Attempt;
use crate::model::role::Role;
use crate::model::text;

/// What roles that were written for other tools call ours.
const SYNONYMS: [(&str, &str); 2] = [
    ("get_task_status", "list_tasks"),
    ("recall_preferences", "recall_preference"),
];
/// The one tool of its family that hands out no work.
const LOOKS_ONLY: &str = "list_tasks";

/// Whether the attempt's role asks for this tool.
pub(super) fn asks_for(attempt: &Attempt, family: &str, tool: &str) -> bool {
    attempt
        .snapshot
        .team
        .role(attempt.agent())
        .is_none_or(|role| {
            let is_it = |skill: &String| names(skill, family, tool);
            may_have(role, family, tool)
                && role
                    .skills
                    .as_ref()
                    .is_none_or(|skills| skills.iter().any(is_it))
        })
}

fn names(skill: &str, family: &str, tool: &str) -> bool {
    skill == family || skill.eq_ignore_ascii_case(tool) || SYNONYMS.contains(&(skill, tool))
}

fn may_have(role: &Role, family: &str, tool: &str) -> bool {
    role.can_delegate || family != "tasks" || tool == LOOKS_ONLY
}

impl Grant {
    /// Why `role` gets nothing for `skill`, if it doesn't.
    pub(crate) fn withholds(&self, role: &Role, skill: &str) -> Option<String> {
        const UNGRANTED: &str = "this worker's `tools` don't grant it";
        // Which tools its servers have is known only once they run.
        if skill == "mcp" || skill.starts_with("mcp_") {
            return (!self.includes("mcp")).then(|| UNGRANTED.to_owned());
        }
        let tools = FAMILIES.into_iter().flat_map(|family| {
            let specs = match family {
                "web" => self.web.specs(),
                _ => specs::of(family),
            };
            specs.into_iter().map(move |spec| (family, spec.name))
        });
        let tools: Vec<_> = tools.collect();
        let named = || {
            tools
                .iter()
                .filter(|(family, tool)| names(skill, family, tool))
        };
        let granted =
            || named().filter(|(family, tool)| self.includes(family) && self.allows(family, tool));
        if named().next().is_none() {
            let known = tools.iter().map(|(_, tool)| tool.as_str()).chain(FAMILIES);
            let near = text::closest(skill, known).map(|near| format!(" (did you mean `{near}`?)"));
            Some(format!("there is no such tool{}", near.unwrap_or_default()))
        } else if granted().next().is_none() {
            Some(UNGRANTED.to_owned())
        } else if !granted().any(|(family, tool)| may_have(role, family, tool)) {
            Some("that takes `can_delegate`".to_owned())
        } else {
            None
        }
    }
}
