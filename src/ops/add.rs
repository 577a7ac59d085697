//! Publishes new tasks.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::estimate::{self, Estimate};
use super::{Author, Problem, bad_request, problems_of};
use crate::format::document::{self, Document, Source};
use crate::format::ids::Random;
use crate::format::task::Task;
use crate::format::task::table::{self, Trait};
use crate::format::{fields, schema};
use crate::queue::{Error, Queue};
use crate::rules::lifecycle::add;
use crate::rules::policy::reach;
use crate::rules::{self, Operation};

/// Tasks that have passed every check that needs no queue. They land in one commit, or not at all.
pub(crate) struct NewTasks {
    tasks: Vec<Document>,
    author: Author,
}

pub(crate) struct Added {
    pub(crate) tasks: Vec<Arc<Task>>,
    /// The new ids that an archived task has too. Such an id refers to the new task from here on.
    pub(crate) reused_ids: Vec<String>,
    pub(crate) problems: Vec<Problem>,
}

impl NewTasks {
    pub(crate) fn new(tasks: Vec<Document>, author: Author) -> Result<Self, Error> {
        for (index, task) in tasks.iter().enumerate() {
            let checked = match author {
                Author::Person => check(task),
                Author::Agent(_) => check(task).and_then(|()| check_agents_limits(task)),
            };
            checked.map_err(|why| bad_request(add::about(&tasks, index, &why)))?;
        }
        Ok(Self { tasks, author })
    }
}

pub(crate) async fn add(queue: &Queue, new: NewTasks) -> Result<Added, Error> {
    let operation = Operation::Add {
        by: new.author.name(queue).await,
        tasks: new.tasks,
    };
    let tasks = queue.submit(operation).await?.tasks;
    let snapshot = queue.snapshot();
    let reused = tasks
        .iter()
        .filter(|task| !snapshot.archived(&task.id).is_empty());
    Ok(Added {
        reused_ids: reused.map(|task| task.id.clone()).collect(),
        problems: problems_of(queue, &tasks),
        tasks,
    })
}

/// Adds nothing. Returns the tasks as they would be added, and what they would cost on `model`.
pub(crate) async fn rehearse(
    queue: &Queue,
    new: NewTasks,
    model: Option<&str>,
) -> Result<(Vec<Arc<Task>>, Estimate), Error> {
    let (by, tasks) = (new.author.name(queue).await, new.tasks);
    let (now, mut random) = (queue.clock().calendar(), Random::seeded(0));
    let added = rules::decide(
        &queue.snapshot(),
        &Operation::Add { tasks, by },
        now,
        &mut random,
    )?;
    let tasks = added.outcome.tasks;
    let estimate = estimate::of_tasks(queue, &added.snapshot, &tasks, model).await?;
    Ok((tasks, estimate))
}

/// Publishes one task for a person.
pub(crate) async fn one(queue: &Queue, task: Document) -> Result<Arc<Task>, Error> {
    let mut added = add(queue, NewTasks::new(vec![task], Author::Person)?).await?;
    Ok(added.tasks.remove(0))
}

/// Reads and checks a JSON Schema, and compacts it to one line because every task holds a copy.
pub(crate) fn schema(bytes: &[u8]) -> Result<Box<RawValue>, String> {
    let source = Source::from_bytes(bytes).map_err(|flaw| flaw.to_string())?;
    let object = source.object().map_err(|flaw| flaw.to_string())?;
    // A sample answer given by mistake would be a valid schema that accepts anything, so a schema
    // keyword is required.
    const KEYWORDS: [&str; 8] = [
        "type",
        "properties",
        "enum",
        "const",
        "$ref",
        "anyOf",
        "oneOf",
        "allOf",
    ];
    if !KEYWORDS.iter().any(|key| object.has_key(key)) {
        let example = r#"{"type": "object", "properties": {"mood": {"type": "string"}}, "required": ["mood"]}"#;
        return Err(format!("expected a JSON Schema, as in {example}"));
    }
    let parsed: serde_json::Value =
        serde_json::from_str(source.text()).map_err(|why| why.to_string())?;
    let compact = document::raw(&parsed);
    schema::check_usable(&compact).map_err(|why| why.to_string())?;
    Ok(compact)
}

/// Checks that the task says who can take it and what to do. The values of its fields are checked
/// later, by the reader of task files.
fn check(task: &Document) -> Result<(), String> {
    if !["type", "agent"].into_iter().any(|key| is_set(task, key)) {
        return Err("the task needs a `type` or an `agent`, to say who can take it".to_owned());
    }
    // A model would be paid for an empty prompt, as when the input has a misspelt key.
    if !has_input(task) {
        return Err("the task asks for nothing; give it a `title` or an `input`".to_owned());
    }
    Ok(())
}

/// A model can't forge a result, or write outside `results/` and `docs/`.
fn check_agents_limits(task: &Document) -> Result<(), String> {
    let mut reserved = table::with(Trait::ByWorker).chain(["state", "status"]);
    if let Some(key) = reserved.find(|key| task.has_key(key)) {
        return Err(format!("`{key}` is the queue's to set; leave it out"));
    }

    reach::check_outputs(task)
}

fn has_input(task: &Document) -> bool {
    let has_attachments = is_set(task, "inputs")
        && task
            .get("inputs")
            .is_some_and(|files| !fields::is_off(files));
    has_attachments || table::with(Trait::ServesAsInput).any(|key| is_set(task, key))
}

fn is_set(task: &Document, key: &str) -> bool {
    task.get(key).is_some_and(|value| !fields::is_blank(value))
}
