//! Gathers all that a model or a coding agent may be told about a task.

use serde_json::Value;

use super::persona;
use crate::attempt::{Attempt, Failure};
use crate::format::path::QueuePath;
use crate::format::{gate, limits, registry, text};
use crate::rules::graph;

/// Ancestors' full results and outputs are read up to this total, which is far more than a prompt takes.
/// Direct dependencies are always listed.
const ANCESTOR_BYTES: usize = 4 << 20;
const DISTANT_ANCESTORS: usize = 100;
const REJECTED_BYTES: usize = 16 << 10;

/// Everything that the model may be told about a task.
#[derive(Debug, Default, Clone)]
pub(crate) struct Brief {
    /// The agent's display name.
    pub(crate) agent: String,
    pub(crate) capabilities: Vec<String>,
    /// The agent's role and preferences, as paragraphs. Empty if it has neither.
    pub(crate) persona: String,
    pub(crate) temperature: Option<f64>,
    pub(crate) title: Option<String>,
    pub(crate) input: String,
    pub(crate) context: Option<String>,
    /// A person's note for this retry.
    pub(crate) note: Option<String>,
    /// The last result, which a person sent back.
    pub(crate) rejected: Option<String>,
    pub(crate) last_error: Option<String>,
    /// Counted from 1.
    pub(crate) attempt: u32,
    pub(crate) attachments: Vec<Document>,
    /// Nearest first.
    pub(crate) ancestors: Vec<Ancestor>,
    pub(crate) outputs: Vec<String>,
    pub(crate) schema: Option<Value>,
    /// A JSON Schema for the `.json` outputs, as advice.
    pub(crate) output_shape: Option<Value>,
}

#[derive(Debug, Clone)]
pub(crate) struct Document {
    pub(crate) path: String,
    pub(crate) bytes: Vec<u8>,
}

/// A completed task that this one depends on, directly or not.
#[derive(Debug, Clone)]
pub(crate) struct Ancestor {
    pub(crate) id: String,
    pub(crate) title: Option<String>,
    pub(crate) result: String,
    pub(crate) outputs: Vec<Document>,
}

/// Reads the brief from the queue as it was when the task was claimed.
pub(crate) async fn of(attempt: &Attempt) -> Result<Brief, Failure> {
    let (task, snapshot) = (attempt.task(), &attempt.snapshot);
    let mut ancestors = Vec::new();
    let mut bytes = 0;
    for ancestor in graph::ancestors(snapshot, task)
        .take(task.depends_on.len() + DISTANT_ANCESTORS)
        .collect::<Vec<_>>()
    {
        let (result, outputs) = if bytes < ANCESTOR_BYTES {
            (
                attempt
                    .queue
                    .whole_result(snapshot, ancestor)
                    .await
                    .map_err(Failure::reading)?,
                read(attempt, &ancestor.outputs).await?,
            )
        } else {
            (ancestor.result(), Vec::new())
        };
        let result = gate::unmarked(&result.unwrap_or_default()).into_owned();
        bytes += result.len()
            + outputs
                .iter()
                .map(|output| output.bytes.len())
                .sum::<usize>();
        ancestors.push(Ancestor {
            id: ancestor.id.clone(),
            title: ancestor.title.clone(),
            result,
            outputs,
        });
    }
    let agent = snapshot.registry().get(attempt.agent());
    let role = snapshot.team.role(attempt.agent());
    let name = agent.and_then(|agent| agent.text("name"));
    let name = name.unwrap_or_else(|| attempt.agent().to_owned());
    Ok(Brief {
        agent: match role.and_then(|role| role.alias.as_ref()) {
            Some(alias) if *alias != name => format!("{name} ({alias})"),
            _ => name,
        },
        persona: persona::of(attempt),
        temperature: role.and_then(|role| role.temperature),
        capabilities: agent
            .map(|agent| {
                agent
                    .capabilities
                    .iter()
                    .filter(|can| *can != registry::ANY)
                    .cloned()
                    .collect()
            })
            .unwrap_or_default(),
        title: task
            .title
            .clone()
            .filter(|_| task.input_key != Some("title")),
        input: task.input(),
        context: task.text("context"),
        note: task.text("retry_note"),
        rejected: task
            .text("rejected_result")
            .map(|result| text::abridge(&gate::unmarked(&result), REJECTED_BYTES)),
        last_error: task.last_error().map(str::to_owned),
        attempt: attempt.number(),
        attachments: read(attempt, &task.inputs).await?,
        ancestors,
        outputs: task.outputs.iter().map(ToString::to_string).collect(),
        output_shape: task
            .field("output_shape")
            .filter(serde_json::Value::is_object),
        schema: task
            .schema()
            .map(|schema| serde_json::from_str(schema.get()))
            .transpose()?,
    })
}

async fn read(attempt: &Attempt, paths: &[QueuePath]) -> Result<Vec<Document>, Failure> {
    let mut documents = Vec::new();
    let mut total = 0;
    for path in paths {
        let bytes = attempt
            .read(path.as_str())
            .await
            .map_err(Failure::reading)?
            .unwrap_or_default();
        total += bytes.len() as u64;
        if total > limits::ALL_OUTPUTS_BYTES {
            return Err(Failure::permanent(limits::too_large(
                "the sum of the attached files",
                limits::ALL_OUTPUTS_BYTES,
            )));
        }
        documents.push(Document {
            path: path.to_string(),
            bytes,
        });
    }
    Ok(documents)
}
