//! Messages to colleagues.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::kit::{self, Kit, ToolError, parse};
use super::specs;
use crate::attempt::Attempt;
use crate::format::agenda::AgendaEffect;
use crate::format::checkpoint::Effect;
use crate::format::registry::same_agent;
use crate::format::role::Role;
use crate::llm::ToolSpec;
use crate::rules::features::agenda::shifts::{self, Duty};
use crate::rules::features::agenda::{messages, waking};

const MOST_MESSAGES: u64 = 10;

pub(super) struct TalkKit<'a> {
    attempt: &'a Attempt,
    sent: u64,
}

/// Send a colleague a message, which wakes them with a task. It doesn't wait: finish your own task, and
/// any answer wakes you later.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Talk {
    /// The colleague's name.
    to: String,
    /// All that they must know, since they see nothing else of your work.
    text: String,
    /// A low one wakes nobody, and is seen with other work. Critical counts only while you handle an
    /// emergency.
    #[schemars(extend("enum" = ["low", "normal", "high", "critical"]))]
    priority: Option<String>,
}

/// List your colleagues, what each is for, and whether each is on duty.
#[derive(JsonSchema)]
pub(super) struct ListColleagues {}

impl<'a> TalkKit<'a> {
    pub(super) fn new(attempt: &'a Attempt, saved: &Value) -> Self {
        Self {
            attempt,
            sent: saved["sent"].as_u64().unwrap_or(0),
        }
    }

    fn talk(&mut self, Talk { to, text, priority }: Talk) -> Result<String, String> {
        if self.sent >= MOST_MESSAGES {
            return Err(format!(
                "this task has sent its limit of {MOST_MESSAGES} messages"
            ));
        }
        let (view, now) = (self.attempt.view(), self.attempt.queue.clock().calendar());
        let to = messages::addressee(&view, &to).map_err(|why| why.message)?;
        self.attempt.act(Effect::Do(AgendaEffect::Send {
            to: to.to_owned(),
            text,
            priority: priority.unwrap_or("normal".to_owned()),
        }))?;
        self.sent += 1;
        Ok(match shifts::duty(&view, to, now) {
            _ if waking::hops(&view, self.attempt.task()) >= waking::MOST_HOPS => {
                format!(
                    "sent, but this exchange has gone on too long to wake {to}, who sees it with other work"
                )
            }
            Duty::On => format!("sent to {to}; any answer comes to you later, as a new task"),
            duty => format!("sent to {to}, who is {}", duty.describe(&view, to)),
        })
    }

    fn colleagues(&self) -> String {
        let (view, now) = (self.attempt.view(), self.attempt.queue.clock().calendar());
        let line = |role: &Role| {
            let duty = shifts::duty(&view, &role.name, now);
            format!(
                "{}, {}",
                role.introduction(),
                duty.describe(&view, &role.name)
            )
        };
        let others = view.team.all_roles().filter(|role| {
            let is_gone = role.is_inactive && role.dismissed_by.is_some();
            !is_gone && !same_agent(&role.name, self.attempt.agent())
        });
        kit::lines(others.map(line), "colleagues")
    }
}

#[async_trait]
impl Kit for TalkKit<'_> {
    fn specs(&self) -> Vec<ToolSpec> {
        specs::of("talk")
    }

    async fn call(&mut self, tool: &str, arguments: Value) -> Result<String, ToolError> {
        match tool {
            "talk" => self.talk(parse(arguments)?).map_err(ToolError::Model),
            _ => Ok(self.colleagues()),
        }
    }

    fn state(&self) -> Value {
        json!({"sent": self.sent})
    }
}
