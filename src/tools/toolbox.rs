//! The tools of one attempt, and the one check of whether a call is allowed.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::computer::{ComputerKit, ShellKit};
use super::files::Files;
use super::grant::{FAMILIES, Grant};
use super::hiring::HiringKit;
use super::kit::{Kit, ToolError, parse};
use super::mcp::McpKit;
use super::memory::MemoryKit;
use super::notes::NoteKit;
use super::notify::NotifyKit;
use super::reminders::ReminderKit;
use super::talk::TalkKit;
use super::tasks::TaskKit;
use super::time::{self, TimeKit};
use super::{skills, specs};
use crate::attempt::Attempt;
use crate::computer::Desk;
use crate::format::{limits, text};
use crate::llm::{ToolCall, ToolSpec};

/// What a checkpoint holds for each family.
pub(crate) type KitStates = BTreeMap<String, Value>;

pub(crate) struct Toolbox<'a> {
    grant: &'a Grant,
    attempt: &'a Attempt,
    kits: Vec<(&'static str, Box<dyn Kit + 'a>)>,
}

/// What came of a call. All but the first need the conversation, so they are the caller's to answer.
pub(crate) enum Outcome {
    Done(String),
    /// The call is to be made again when these subtasks have ended.
    Later(Vec<String>),
    Question(String),
    /// The task is given up until then.
    Rest(jiff::Timestamp),
    Reread {
        id: String,
        offset: usize,
    },
}

/// Ask a person, and wait for the answer, which may take hours. Only for what you can't find out or
/// sensibly decide yourself.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Ask {
    /// It must make sense to someone who hasn't seen your work.
    question: String,
}

/// Read more of a result or document that was cut or dropped, by the id given there.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Reread {
    id: String,
    /// The byte to start from; 0 by default.
    offset: Option<usize>,
}

impl<'a> Toolbox<'a> {
    /// An error is the worker's trouble, not the task's.
    pub(crate) async fn open(
        grant: &'a Grant,
        attempt: &'a Attempt,
        desk: &'a Desk,
        saved: &KitStates,
    ) -> Result<Self, String> {
        let mut kits = Vec::new();
        for family in FAMILIES
            .into_iter()
            .filter(|family| grant.includes(family) && skills::suits(grant, attempt, family))
        {
            if let ("shell" | "computer", Err(why)) = (family, desk.can_run()) {
                if grant.names(family) {
                    return Err(format!(
                        "the {family} tools need a computer that runs programs: {why}"
                    ));
                }
                grant
                    .no_commands
                    .call_once(|| tracing::warn!("the model gets no commands, because {why}"));
                continue;
            }
            let saved = saved.get(family).unwrap_or(&Value::Null);
            let kit: Box<dyn Kit + 'a> = match family {
                "files" => Box::new(Files::new(desk)),
                "shell" => Box::new(ShellKit::new(desk)),
                "computer" => Box::new(ComputerKit(desk)),
                "time" => Box::new(TimeKit(attempt)),
                "tasks" => Box::new(TaskKit::new(attempt, &grant.subtasks, saved)),
                "memory" => Box::new(MemoryKit::new(attempt, saved)),
                "notes" => Box::new(NoteKit(attempt)),
                "reminders" => Box::new(ReminderKit(attempt)),
                "talk" => Box::new(TalkKit::new(attempt, saved)),
                "hiring" => Box::new(HiringKit::new(attempt, saved)),
                "notify" => Box::new(NotifyKit::new(attempt, saved)),
                "web" => Box::new(grant.web.clone()),
                "mcp" => Box::new(
                    McpKit::open(&grant.catalogue, desk, saved)
                        .await
                        .map_err(|(ToolError::Model(why) | ToolError::Worker(why))| why)?,
                ),
                _ => continue,
            };
            kits.push((family, kit));
        }
        Ok(Self {
            grant,
            attempt,
            kits,
        })
    }

    /// Whether the attempt that saved these states may have left programs running.
    pub(crate) fn had_programs(saved: &KitStates) -> bool {
        saved.get("shell") == Some(&Value::Bool(true))
    }

    /// Leaves the states of families that this worker lacks, for one that has them.
    pub(crate) fn save(&self, states: &mut KitStates) {
        for (family, kit) in &self.kits {
            match kit.state() {
                Value::Null => states.remove(*family),
                state => states.insert((*family).to_owned(), state),
            };
        }
    }

    pub(crate) fn specs(&self) -> Vec<ToolSpec> {
        self.offered().into_iter().map(|(_, spec)| spec).collect()
    }

    /// Whether the desk's files may differ after a call of `tool`.
    pub(crate) fn may_write(&self, tool: &str) -> bool {
        let family = self.family_of(tool);
        matches!(tool, "write_file" | "edit_file") || matches!(family, Ok("shell" | "mcp"))
    }

    pub(crate) async fn call(&mut self, call: &ToolCall) -> Result<Outcome, ToolError> {
        let family = self.family_of(&call.name)?;
        let arguments = arguments(&call.arguments)?;
        match self.kits.iter_mut().find(|(of, _)| *of == family) {
            Some((_, kit)) => match kit.awaits(&call.name) {
                Some(subtasks) => Ok(Outcome::Later(subtasks)),
                None => kit.call(&call.name, arguments).await.map(Outcome::Done),
            },
            None if family == "ask" => question(parse(arguments)?),
            None if family == "rest" => time::rest(self.attempt, arguments).map(Outcome::Rest),
            None => parse(arguments).map(|Reread { id, offset }| Outcome::Reread {
                id,
                offset: offset.unwrap_or(0),
            }),
        }
    }

    fn offered(&self) -> Vec<(&'static str, ToolSpec)> {
        let kitless = ["ask", "rest"].into_iter().filter(|family| {
            self.grant.includes(family) && skills::suits(self.grant, self.attempt, family)
        });
        let kits = self.kits.iter().map(|(family, kit)| (*family, kit.specs()));
        let granted = kitless
            .map(|family| (family, specs::of(family)))
            .chain(kits)
            .flat_map(|(family, specs)| specs.into_iter().map(move |spec| (family, spec)))
            .filter(|(family, spec)| self.grant.allows(family, &spec.name))
            .filter(|(family, spec)| skills::asks_for(self.attempt, family, &spec.name));
        // Reading what was cut from its own context gives a model no new power.
        let always = specs::of("context").into_iter();
        always
            .map(|spec| ("context", spec))
            .chain(granted)
            .collect()
    }

    fn family_of(&self, tool: &str) -> Result<&'static str, ToolError> {
        let offered = self.offered();
        if let Some((family, _)) = offered.iter().find(|(_, spec)| spec.name == tool) {
            return Ok(family);
        }
        let names: Vec<_> = offered.iter().map(|(_, spec)| spec.name.as_str()).collect();
        Err(ToolError::Model(format!(
            "you have no tool `{}`; yours are {}",
            text::head(tool, 100),
            names.join(", ")
        )))
    }
}

fn arguments(written: &str) -> Result<Value, ToolError> {
    let refuse = |why: String| Err(ToolError::Model(format!("bad arguments: {why}")));
    // Models send nothing, or `null`, for a tool that takes nothing.
    if matches!(written.trim(), "" | "null") {
        return Ok(Value::Object(serde_json::Map::new()));
    }
    match serde_json::from_str(written) {
        Ok(object @ Value::Object(_)) => Ok(object),
        Ok(_) => refuse("expected a JSON object".to_owned()),
        Err(error) => refuse(format!("not valid JSON: {error}")),
    }
}

fn question(Ask { question }: Ask) -> Result<Outcome, ToolError> {
    match question.trim() {
        question if (1..=limits::ERROR_BYTES).contains(&question.len()) => {
            Ok(Outcome::Question(question.to_owned()))
        }
        _ => Err(ToolError::Model(format!(
            "a question takes from 1 to {} bytes",
            limits::ERROR_BYTES
        ))),
    }
}
