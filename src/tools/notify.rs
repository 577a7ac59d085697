//! Messages to people, through the operator's notification targets.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::kit::{Kit, ToolError, parse};
use super::specs;
use crate::attempt::Attempt;
use crate::llm::ToolSpec;
use crate::rules::report::notices::{Kind, Notice};

/// The name of the tool group, of its one tool, and of the capability that enables it.
pub(crate) const NOTIFY: &str = "notify";
const MOST_MESSAGES: u64 = 5;
/// Half of WeCom's limit, which leaves room for a heading and a link.
const MESSAGE_BYTES: usize = 1_000;

pub(super) struct NotifyKit<'a> {
    attempt: &'a Attempt,
    sent: u64,
}

/// Post a short message in the chat of the people who run this queue. It interrupts them, so use it
/// when your task says to, or for what can't wait for your answer. No reply comes. A task may send
/// five.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Notify {
    /// Plain text of up to 1,000 bytes. It can't mention anyone.
    text: String,
}

/// Whether any target takes agents' messages.
pub(super) fn is_heard(attempt: &Attempt) -> bool {
    (attempt.queue.listener()).is_some_and(|listener| listener.wants(Kind::Message))
}

/// Whether the task's type, the agent's capabilities or its role's `skills` name `notify`.
pub(super) fn is_called_for(attempt: &Attempt) -> bool {
    let (snapshot, agent) = (&attempt.snapshot, attempt.agent());
    let role = snapshot.team.role(agent);
    let lists = [
        snapshot.registry().get(agent).map(|it| &it.capabilities),
        role.map(|role| &role.capabilities),
        role.and_then(|role| role.skills.as_ref()),
    ];
    let names = lists.into_iter().flatten().flatten();
    (names.chain(&attempt.task().kind)).any(|name| name == NOTIFY)
}

impl<'a> NotifyKit<'a> {
    pub(super) fn new(attempt: &'a Attempt, saved: &Value) -> Self {
        Self {
            attempt,
            sent: saved["sent"].as_u64().unwrap_or(0),
        }
    }

    fn notify(&mut self, words: &str) -> Result<String, String> {
        let attempt = self.attempt;
        if self.sent >= MOST_MESSAGES {
            return Err(format!(
                "this task has sent its limit of {MOST_MESSAGES} notifications"
            ));
        }
        if !(1..=MESSAGE_BYTES).contains(&words.len()) {
            return Err(format!("`text` takes from 1 to {MESSAGE_BYTES} bytes"));
        }
        let words = attempt.secrets.scrub(words);
        let notice = Notice::message(attempt.task(), attempt.agent(), &words);
        if !(attempt.queue.listener()).is_some_and(|listener| listener.hear(&[notice])) {
            return Err(
                "no more notifications can be taken just now; say it in your answer".to_owned(),
            );
        }
        self.sent += 1;
        Ok("queued for sending; no confirmation or reply will come".to_owned())
    }
}

#[async_trait]
impl Kit for NotifyKit<'_> {
    fn specs(&self) -> Vec<ToolSpec> {
        specs::of(NOTIFY)
    }

    async fn call(&mut self, _tool: &str, arguments: Value) -> Result<String, ToolError> {
        let Notify { text } = parse(arguments)?;
        self.notify(text.trim()).map_err(ToolError::Model)
    }

    fn state(&self) -> Value {
        json!({"sent": self.sent})
    }
}
