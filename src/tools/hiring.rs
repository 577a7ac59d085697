//! Adding roles to the team. Who may, and how many, is in `rules::hiring`.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::kit::{self, Kit, ToolError, parse};
use super::specs;
use crate::attempt::Attempt;
use crate::llm::ToolSpec;
use crate::model::agenda::Deed;
use crate::model::checkpoint::Act;
use crate::model::role::Role;
use crate::rules::hiring;

/// So that one model in a loop doesn't use up the head count.
const MOST_HIRES: u64 = 3;

pub(super) struct HiringKit<'a> {
    attempt: &'a Attempt,
    hired: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Activate {
    name: String,
}

impl<'a> HiringKit<'a> {
    pub(super) fn new(attempt: &'a Attempt, saved: &Value) -> Self {
        Self {
            attempt,
            hired: saved["hired"].as_u64().unwrap_or(0),
        }
    }

    fn take_on(&mut self, deed: Deed) -> Result<String, String> {
        if self.hired >= MOST_HIRES {
            return Err(format!(
                "this task has made its limit of {MOST_HIRES} hires"
            ));
        }
        self.attempt.act(Act::Do(deed))?;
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
                self.take_on(Deed::Hire { candidate })
            }
            "activate_role" => {
                let Activate { name } = parse(arguments)?;
                self.take_on(Deed::Activate { name })
            }
            _ => Ok(self.list()),
        }
        .map_err(ToolError::Model)
    }

    fn state(&self) -> Value {
        json!({"hired": self.hired})
    }
}
