//! An agent's own reminders. Each wakes it with a task when it is due.

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::kit::{self, Kit, ToolError, parse};
use super::specs;
use crate::attempt::Attempt;
use crate::format::agenda::signal::{Form, Signal};
use crate::format::agenda::{AgendaEffect, zone};
use crate::format::checkpoint::Effect;
use crate::format::{path, text};
use crate::llm::ToolSpec;
use crate::rules::features::agenda::{messages, shifts};

const FURTHEST: SignedDuration = SignedDuration::from_hours(366 * 24);

pub(super) struct ReminderKit<'a>(pub(super) &'a Attempt);

/// Have yourself woken with a new task, later today or on another day.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Set {
    /// What to do then. You will see nothing else of this task.
    text: String,
    /// In your own time zone: 17:30, tomorrow 09:00, 2027-01-04 09:00, or a wait such as 90m.
    at: String,
}

/// Change the text or the time of one of your reminders.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Edit {
    id: String,
    text: Option<String>,
    at: Option<String>,
}

/// Delete one of your reminders.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Delete {
    id: String,
}

/// List your reminders that have yet to fire.
#[derive(JsonSchema)]
pub(super) struct ListReminders {}

impl ReminderKit<'_> {
    fn set(&self, Set { text, at }: Set) -> Result<String, String> {
        let id = format!("reminder-{}", &self.0.queue.random_id()[..6]);
        self.keep(id, text, self.when(&at)?, false)
    }

    fn edit(&self, Edit { id, text, at }: Edit) -> Result<String, String> {
        let view = self.0.view();
        let (_, old) = messages::reminder(&view, self.0.agent(), &id).map_err(|why| why.message)?;
        let at = at.map(|at| self.when(&at)).transpose()?.or(old.at);
        self.keep(
            id,
            text.unwrap_or_else(|| old.text.clone()),
            at.unwrap_or_default(),
            true,
        )
    }

    fn keep(
        &self,
        id: String,
        text: String,
        at: Timestamp,
        is_edit: bool,
    ) -> Result<String, String> {
        let hours = shifts::hours(&self.0.snapshot, self.0.agent());
        let show = |time| zone::show(time, &hours.zone());
        let mut done = format!("{id} is set for {}", show(at));
        if let Some(back) = hours.off_until(at) {
            done += &format!(
                "; you are off duty then, so it reaches you at {}",
                show(back)
            );
        }
        self.0.act(Effect::Do(AgendaEffect::Remind {
            id,
            text,
            at,
            is_edit,
        }))?;
        Ok(done)
    }

    fn when(&self, typed: &str) -> Result<Timestamp, String> {
        let own = shifts::hours(&self.0.snapshot, self.0.agent()).zone();
        let now = self.0.queue.clock().calendar();
        match zone::when(typed, &own, now)? {
            at if at <= now => Err(format!("that is past; it is now {}", zone::show(now, &own))),
            at if now.duration_until(at) > FURTHEST => {
                Err("that is more than a year away".to_owned())
            }
            at => Ok(at),
        }
    }

    fn list(&self) -> String {
        let (view, agent) = (self.0.view(), self.0.agent());
        let mut all = messages::waiting(&view, agent, &Form::Reminder);
        all.sort_by_key(|(_, reminder)| reminder.at);
        let line = |(file, it): (&str, &Signal)| {
            let at = zone::show(
                it.at.unwrap_or_default(),
                &shifts::hours(&view, agent).zone(),
            );
            format!(
                "{}, {at}: {}",
                path::stem(file),
                text::one_line(text::head(&it.text, 300))
            )
        };
        kit::lines(all.into_iter().map(line), "reminders")
    }
}

#[async_trait]
impl Kit for ReminderKit<'_> {
    fn specs(&self) -> Vec<ToolSpec> {
        specs::of("reminders")
    }

    async fn call(&mut self, tool: &str, arguments: Value) -> Result<String, ToolError> {
        match tool {
            "set_reminder" => self.set(parse(arguments)?),
            "edit_reminder" => self.edit(parse(arguments)?),
            "delete_reminder" => {
                let Delete { id } = parse(arguments)?;
                let deleted = self.0.act(Effect::Do(AgendaEffect::Unremind { id }));
                deleted.map(|()| "deleted".to_owned())
            }
            _ => Ok(self.list()),
        }
        .map_err(ToolError::Model)
    }
}
