//! Gathers all that a model or a coding agent may be told about a task.

use serde_json::Value;

use super::background::{self, Source};
use super::persona;
use crate::attempt::{Attempt, Failure};
use crate::format::task::Task;
use crate::format::{gate, registry};

/// Everything that the model may be told about a task.
#[derive(Debug, Default, Clone)]
pub(crate) struct Brief {
    /// The agent's display name. Empty if it has only an id, such as `me` or `gpu-2`, which tells a model nothing.
    pub(crate) agent: String,
    pub(crate) capabilities: Vec<String>,
    /// The agent's role and preferences, as paragraphs. Empty if it has neither.
    pub(crate) persona: String,
    pub(crate) temperature: Option<f64>,
    pub(crate) title: Option<String>,
    pub(crate) input: String,
    pub(crate) context: Option<String>,
    /// A person's or a reviewer's note for this attempt.
    pub(crate) note: Option<String>,
    /// The last result, which a person or a reviewer sent back.
    pub(crate) rejected: Option<String>,
    pub(crate) last_error: Option<String>,
    /// Counted from 1.
    pub(crate) attempt: u32,
    pub(crate) sources: Vec<Source>,
    /// Whether sources that exceed the model's context are asked about in parts.
    pub(crate) split: bool,
    pub(crate) outputs: Vec<String>,
    pub(crate) schema: Option<Value>,
    /// A JSON Schema for the `.json` outputs, as advice.
    pub(crate) output_shape: Option<Value>,
}

impl Brief {
    /// What `task` says, with nothing about who does it.
    pub(crate) fn of_task(task: &Task, sources: Vec<Source>) -> Result<Self, Failure> {
        let (input, rejected) = (task.input(), task.text("rejected_result"));
        let schema = task.schema().map(|it| serde_json::from_str(it.get()));
        Ok(Self {
            title: (task.title.clone()).filter(|title| input.lines().next() != Some(title)),
            input,
            context: task.text("context"),
            note: task.text("retry_note"),
            rejected: rejected.map(|it| gate::unmarked(&it).into_owned()),
            last_error: task.last_error().map(str::to_owned),
            attempt: task.attempts.len() as u32 + 1,
            sources,
            split: task.split,
            outputs: task.outputs.iter().map(ToString::to_string).collect(),
            output_shape: task.field("output_shape").filter(Value::is_object),
            schema: schema.transpose()?,
            ..Self::default()
        })
    }
}

/// Reads the brief from the queue as it was when the task was claimed. `is_tiny` says that it is for the
/// embedded model, which is given only a little of a game's earlier phases.
pub(crate) async fn of(attempt: &Attempt, is_tiny: bool) -> Result<Brief, Failure> {
    let (task, snapshot) = (attempt.task(), &attempt.snapshot);
    let is_loose = is_tiny && snapshot.settings().game().contains(&task.id);
    let sources = background::of(&attempt.queue, snapshot, task, is_loose).await?;
    let agent = snapshot.registry().get(attempt.agent());
    let role = snapshot.team.role(attempt.agent());
    let name = agent.and_then(|agent| agent.text("name"));
    let name = name.unwrap_or_else(|| attempt.agent().to_owned());
    // The registry also lists the types that the agent's worker runs with commands of its own.
    let of_role = role
        .filter(|role| role.lists_capabilities)
        .map(|role| &role.capabilities);
    let capabilities = of_role.or(agent.map(|agent| &agent.capabilities));
    let capabilities = capabilities.into_iter().flatten();
    Ok(Brief {
        agent: match role.and_then(|role| role.alias.as_ref()) {
            Some(alias) if *alias != name => format!("{name} ({alias})"),
            _ if role.is_none() && name == attempt.agent() => String::new(),
            _ => name,
        },
        persona: persona::of(attempt),
        temperature: role.and_then(|role| role.temperature),
        capabilities: (capabilities.filter(|can| *can != registry::ANY).cloned()).collect(),
        ..Brief::of_task(task, sources)?
    })
}
