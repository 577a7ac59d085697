//! Subtask tools, within the operator's limits. Rules for all agents are in `rules::features::delegate`.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::kit::{Kit, ToolError, parse};
use super::specs;
use crate::attempt::Attempt;
use crate::config::agent::SubtaskConfig;
use crate::format::builtin::Builtin;
use crate::format::checkpoint::Effect;
use crate::format::registry::ANY;
use crate::format::task::Task;
use crate::format::{gate, text};
use crate::llm::ToolSpec;
use crate::rules::features::{delegate, plans};
use crate::rules::lifecycle::suspension;

const WAIT: &str = "wait_for_subtasks";
const LISTED_TASKS: usize = 200;
const SUMMARY_BYTES: usize = 200;

pub(super) struct TaskKit<'a> {
    attempt: &'a Attempt,
    config: &'a SubtaskConfig,
    /// How many subtasks were created. Cancelled ones still count, or a model could create tasks for ever.
    created: u64,
}

#[derive(Deserialize)]
struct Target {
    id: String,
    #[serde(flatten)]
    fields: Map<String, Value>,
}

/// Add a subtask to the queue for another agent, and get its id. `wait_for_subtasks` gets you its
/// result. Its agent sees only what you put in it.
#[derive(JsonSchema)]
#[expect(
    dead_code,
    reason = "the rules read these arguments, so this only describes them"
)]
pub(super) struct CreateTask {
    r#type: String,
    /// The colleague who is to do it. With this, `type` can be left out.
    agent: Option<String>,
    /// What to do.
    input: String,
    title: Option<String>,
    /// Ids of tasks that must complete first, and whose results it gets. Your own task may be one.
    depends_on: Option<Vec<String>>,
    /// Files in the queue to attach.
    inputs: Option<Vec<String>>,
    /// Files that it must produce, under results/ or docs/.
    outputs: Option<Vec<String>>,
    #[schemars(extend("enum" = ["low", "normal", "high", "critical"]))]
    priority: Option<String>,
    /// A JSON Schema for its result.
    schema: Option<Map<String, Value>>,
    /// Whether a person must approve its result.
    approval: Option<bool>,
    /// Whether it works on a checkout of the code that your own task is on.
    code: Option<bool>,
}

/// List your task's subtasks, and theirs, with their states.
#[derive(JsonSchema)]
pub(super) struct ListTasks {}

/// Wait until your subtasks have ended, and get their results. Waiting costs nothing, but programs that
/// you left running are stopped.
#[derive(JsonSchema)]
pub(super) struct WaitForSubtasks {}

/// Change a subtask that hasn't started. Give only the fields to change.
#[derive(JsonSchema)]
#[expect(
    dead_code,
    reason = "the rules read these arguments, so this only describes them"
)]
pub(super) struct EditTask {
    id: String,
    r#type: Option<String>,
    input: Option<String>,
    title: Option<String>,
    depends_on: Option<Vec<String>>,
    inputs: Option<Vec<String>>,
    outputs: Option<Vec<String>>,
    #[schemars(extend("enum" = ["low", "normal", "high", "critical"]))]
    priority: Option<String>,
    schema: Option<Map<String, Value>>,
}

/// Cancel a subtask.
#[derive(Deserialize, JsonSchema)]
pub(super) struct CancelTask {
    id: String,
}

impl<'a> TaskKit<'a> {
    pub(super) fn new(attempt: &'a Attempt, config: &'a SubtaskConfig, saved: &Value) -> Self {
        Self {
            attempt,
            config,
            created: saved["created"].as_u64().unwrap_or(0),
        }
    }

    fn create(&mut self, mut fields: Map<String, Value>) -> Result<String, String> {
        let (view, task) = (self.attempt.view(), self.attempt.task());
        let SubtaskConfig { max, depth, .. } = *self.config;
        if self.created >= u64::from(max) {
            return Err(format!(
                "this task has created its limit of {}",
                text::count(max as usize, "subtask")
            ));
        }
        if delegate::depth(&view, task) >= depth as usize {
            return Err(format!(
                "subtasks may go only {} deep, so do this yourself",
                text::count(depth as usize, "level")
            ));
        }
        self.review("create_task", &mut fields)?;
        let is_given = |key| fields.get(key).is_some_and(|value: &Value| value != "");
        let claimant = if is_given("agent") { "agent" } else { "type" };
        if let Some(key) = [claimant, "input"].into_iter().find(|key| !is_given(*key)) {
            return Err(format!("bad arguments: missing field `{key}`"));
        }
        let id = delegate::next_id(&view, task);
        fields.shift_insert(0, "id".to_owned(), id.clone().into());
        let task = Value::Object(fields).to_string();
        self.attempt.act(Effect::Create { task })?;
        self.created += 1;
        Ok(format!("created {id}"))
    }

    fn edit(&self, Target { id, mut fields }: Target) -> Result<String, String> {
        self.review("edit_task", &mut fields)?;
        if fields.is_empty() {
            return Err("bad arguments: give a field to change".to_owned());
        }
        let (done, fields) = (format!("edited {id}"), Value::Object(fields).to_string());
        self.attempt.act(Effect::Edit { id, fields }).map(|()| done)
    }

    /// Lets through only the fields that `tool` describes, and a type that the operator granted.
    fn review(&self, tool: &str, fields: &mut Map<String, Value>) -> Result<(), String> {
        // Models fill in `null` for what they leave out.
        fields.retain(|_, value| !value.is_null());
        let spec = specs::of("tasks")
            .into_iter()
            .find(|spec| spec.name == tool);
        let known = spec.map(|spec| spec.parameters).unwrap_or_default();
        if let Some(key) = fields.keys().find(|key| known["properties"][key].is_null()) {
            return Err(format!(
                "bad arguments: you can't set `{}`",
                text::head(key, 100)
            ));
        }
        let is_granted = |kind: &str| {
            let kind = kind.trim().to_lowercase();
            self.config
                .types
                .iter()
                .any(|granted| *granted == kind || granted == ANY)
        };
        match fields.get("type") {
            Some(kind) if !kind.as_str().is_some_and(is_granted) => Err(format!(
                "a subtask's type must be one of: {}",
                self.config.types.join(", ")
            )),
            _ => Ok(()),
        }
    }

    async fn results(&self) -> Result<String, ToolError> {
        let (view, queue) = (self.attempt.view(), &self.attempt.queue);
        let subtasks = suspension::awaitable(&view, self.attempt.task());
        let mut parts = Vec::new();
        for task in &subtasks {
            let result = queue.whole_result(&view, task).await;
            let result = result.map_err(|error| ToolError::Worker(error.to_string()))?;
            parts.push(match result.filter(|_| view.is_satisfied(&task.id)) {
                Some(result) => format!("{} completed:\n{}", task.id, gate::unmarked(&result)),
                None => line(task),
            });
        }
        if parts.is_empty() {
            let why = "you have no subtask that can run before your own task has completed";
            return Err(ToolError::Model(why.to_owned()));
        }
        Ok(parts.join("\n\n"))
    }

    fn list(&self) -> String {
        let view = self.attempt.view();
        let tasks = delegate::descendants(&view, self.attempt.task());
        let mut lines: Vec<_> = tasks
            .iter()
            .take(LISTED_TASKS)
            .map(|task| line(task))
            .collect();
        match tasks.len() {
            0 => lines.push("[no subtasks]".to_owned()),
            1..=LISTED_TASKS => {}
            all => lines.push(format!("[and {} more]", all - LISTED_TASKS)),
        }
        lines.join("\n")
    }
}

#[async_trait]
impl Kit for TaskKit<'_> {
    fn specs(&self) -> Vec<ToolSpec> {
        let mut specs = specs::of("tasks");
        // An `ask` task's subtasks come from its plan. Nothing would wait for any that a tool created.
        if self.attempt.task().is(Builtin::Ask) {
            specs.retain(|spec| spec.name == "list_tasks");
        }
        let team = plans::team(&self.attempt.snapshot, self.attempt.agent());
        if let Some(create) = specs.iter_mut().find(|spec| spec.name == "create_task") {
            let parameters = &mut create.parameters;
            if let Ok((_, others)) = team {
                let names = others.iter().map(|role| role.name.as_str());
                parameters["properties"]["agent"]["enum"] = names.collect();
                parameters["required"] = json!(["input"]);
            } else if let Some(properties) = parameters["properties"].as_object_mut() {
                properties.shift_remove("agent");
            }
        }
        if !self.config.types.iter().any(|kind| kind == ANY) {
            for spec in &mut specs {
                if let Some(kind) = spec.parameters.pointer_mut("/properties/type") {
                    kind["enum"] = json!(self.config.types);
                }
            }
        }
        specs
    }

    async fn call(&mut self, tool: &str, arguments: Value) -> Result<String, ToolError> {
        match tool {
            "create_task" => self.create(parse(arguments)?),
            "edit_task" => self.edit(parse(arguments)?),
            WAIT => return self.results().await,
            "cancel_task" => {
                let CancelTask { id } = parse(arguments)?;
                let done = format!("cancelled {id}");
                self.attempt.act(Effect::Cancel { id }).map(|()| done)
            }
            _ => Ok(self.list()),
        }
        .map_err(ToolError::Model)
    }

    fn awaits(&self, tool: &str) -> Option<Vec<String>> {
        let view = (tool == WAIT).then(|| self.attempt.view())?;
        let subtasks = suspension::awaitable(&view, self.attempt.task());
        let ids: Vec<_> = subtasks.iter().map(|task| task.id.clone()).collect();
        let is_open = suspension::open(&view, &ids).next().is_some();
        is_open.then_some(ids)
    }

    fn state(&self) -> Value {
        json!({"created": self.created})
    }
}

fn line(task: &Task) -> String {
    let short = |long: &str| text::one_line(&text::abridge(long, SUMMARY_BYTES));
    let mut line = format!(
        "{} ({}, {}): {}",
        task.id,
        task.kind
            .as_ref()
            .or(task.agent.as_ref())
            .map_or("", String::as_str),
        task.state,
        short(&task.title.clone().unwrap_or_else(|| task.input()))
    );
    if !task.depends_on.is_empty() {
        line += &format!("; after {}", short(&task.depends_on.join(", ")));
    }
    match (task.result(), task.last_error()) {
        (Some(result), _) => line + "; result: " + &short(&result),
        (None, Some(error)) => line + "; last error: " + &short(error),
        (None, None) => line,
    }
}
