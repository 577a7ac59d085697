//! The model as an [`Executor`]: reads the brief from the queue, and stages what the model wrote.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Ancestor, Brief, Document, Produced, Trouble, answer};
use crate::attempt::Attempt;
use crate::executor::bench::{Bench, Hands};
use crate::executor::meter::Metered;
use crate::executor::{Blame, Executor, Failure, persona};
use crate::model::path::{self, QueuePath};
use crate::model::{gate, limits, registry, text};
use crate::rules::graph;

/// Ancestors are read until this much has been, which is far more than a prompt takes. Direct
/// dependencies are always named.
const ANCESTOR_BYTES: usize = 4 << 20;
const DISTANT_ANCESTORS: usize = 100;
const REJECTED_BYTES: usize = 16 << 10;

pub(crate) struct ModelExecutor(pub(crate) Arc<Metered>);

impl Executor for ModelExecutor {
    async fn execute(&self, attempt: &Attempt) -> Result<String, Failure> {
        let produced = self.produce(attempt).await?;
        for (path, content) in produced.files {
            attempt.write(&path, content)?;
        }
        Ok(produced.result)
    }
}

/// For a task with a `check`, which looks at the files on a desk.
#[async_trait]
impl Hands for ModelExecutor {
    async fn work(&self, attempt: &Attempt, bench: &Bench) -> Result<String, Failure> {
        let produced = self.produce(attempt).await?;
        let write = || {
            let desk = bench.desk.files()?;
            produced.files.iter().try_for_each(|(file, content)| {
                path::folders(file).try_for_each(|folder| desk.create_dir_all(folder))?;
                desk.write(file, content)
            })
        };
        write()
            .map_err(|error| Failure::new(format!("can't put the outputs on the desk: {error}")))?;
        Ok(produced.result)
    }

    fn is_local(&self) -> bool {
        true
    }
}

impl ModelExecutor {
    async fn produce(&self, attempt: &Attempt) -> Result<Produced, Failure> {
        let brief = brief(attempt).await?;
        let answered = tokio::select! {
            biased;
            answered = answer(&self.0.model, &brief, Some((&self.0, attempt))) => answered,
            () = attempt.cancelled() => return Err(Failure::new("the model was stopped")),
        };
        answered.map_err(|trouble| match trouble {
            Trouble::Task(error) => Failure::new(error),
            Trouble::Worker {
                reason,
                retry_after,
            } => Failure {
                message: reason,
                blame: Blame::Worker(retry_after),
            },
            Trouble::OverBudget => Failure::over_budget(),
        })
    }
}

pub(crate) async fn brief(attempt: &Attempt) -> Result<Brief, Failure> {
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
