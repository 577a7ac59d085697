//! Tools that add roles to the team. `rules::features::hiring` decides who may hire, and how many.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::kit::{self, Kit, ToolError, parse};
use super::specs;
use crate::attempt::Attempt;
use crate::format::agenda::AgendaEffect;
use crate::format::checkpoint::Effect;
use crate::format::role::Role;
use crate::llm::ToolSpec;
use crate::rules::features::hiring;

/// The limit for one task, so that a model in a loop doesn't use up the team's head count.
const MOST_HIRES: u64 = 3;

pub(super) struct HiringKit<'a> {
    attempt: &'a Attempt,
    hired: u64,
}

/// Hire a role that is written already and not active. The colleague who asked for it is told.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Activate {
    name: String,
}

/// Write a new role, which starts work at once. The colleague who asked for it is told. Look at
/// `list_hires` first.
#[derive(JsonSchema)]
#[expect(
    dead_code,
    reason = "the rules read these arguments, so this only describes them"
)]
pub(super) struct Hire {
    /// An unused id that names the job, such as rust_backend.
    name: String,
    /// A second name.
    alias: Option<String>,
    /// What it is for, in one line.
    role: String,
    /// Up to five one-word types of task that it takes.
    capabilities: Option<Vec<String>>,
    /// A few words in an event that should wake it.
    keywords: Option<Vec<String>>,
    /// Its instructions: what it is expert in, how it works, what it hands in, and that it reports back
    /// with `talk`.
    system_prompt: String,
}

/// List who has been hired, and the roles that are ready to be activated.
#[derive(JsonSchema)]
pub(super) struct ListHires {}

impl<'a> HiringKit<'a> {
    pub(super) fn new(attempt: &'a Attempt, saved: &Value) -> Self {
        Self {
            attempt,
            hired: saved["hired"].as_u64().unwrap_or(0),
        }
    }

    fn take_on(&mut self, effect: AgendaEffect) -> Result<String, String> {
        if self.hired >= MOST_HIRES {
            return Err(format!(
                "this task has made its limit of {MOST_HIRES} hires"
            ));
        }
        self.attempt.act(Effect::Do(effect))?;
        self.hired += 1;
        Ok(
            match hiring::asker(&self.attempt.view(), self.attempt.task()) {
                Some(asker) => format!("hired, and at work from now on; {asker} has been told"),
                None => "hired, and at work from now on".to_owned(),
            },
        )
    }

    fn list(&self) -> String {
        let view = self.attempt.view();
        let line = |role: &Role| {
            let state = match (role.is_inactive, &role.dismissed_by, &role.hired_by) {
                (true, Some(_), _) => "dismissed".to_owned(),
                (true, None, _) => "not active; `activate_role` can hire it".to_owned(),
                (false, _, by) => {
                    let at = role.hired_at.iter().map(|at| format!(" at {at}"));
                    format!("hired by {}{}", by.as_ref()?, String::from_iter(at))
                }
            };
            Some(format!("{}, {state}", role.introduction()))
        };
        let room = hiring::check_room(&view)
            .err()
            .map(|why| format!("[{why}]"));
        kit::lines(view.team.all_roles().filter_map(line).chain(room), "hires")
    }
}

#[async_trait]
impl Kit for HiringKit<'_> {
    fn specs(&self) -> Vec<ToolSpec> {
        specs::of("hiring")
    }

    async fn call(&mut self, tool: &str, mut arguments: Value) -> Result<String, ToolError> {
        match tool {
            "hire" => {
                // Models fill in `null` for what they leave out.
                let fields = arguments.as_object_mut();
                fields
                    .into_iter()
                    .for_each(|all| all.retain(|_, it| !it.is_null()));
                let candidate = arguments.to_string();
                self.take_on(AgendaEffect::Hire { candidate })
            }
            "activate_role" => {
                let Activate { name } = parse(arguments)?;
                self.take_on(AgendaEffect::Activate { name })
            }
            _ => Ok(self.list()),
        }
        .map_err(ToolError::Model)
    }

    fn state(&self) -> Value {
        json!({"hired": self.hired})
    }
}
