//! The arguments of each tool. Hosts are shown the doc comments, and the names are a stable API.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

/// List tasks in brief, dependencies first. `why` says why one isn't running. A value that ends in … is
/// shortened.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ListTasks {
    /// Any of pending (or ready, blocked, held), assigned (or silent), waiting (or reviewing), suspended,
    /// completed (or stale), failed, cancelled, skipped
    #[serde(default)]
    pub(super) state: Vec<String>,
    /// Only this type
    #[serde(rename = "type")]
    pub(super) kind: Option<String>,
    /// Only this group, or the steps of this run
    pub(super) group: Option<String>,
    #[serde(flatten)]
    pub(super) page: Page,
}

/// Show one task, with its result and attempts. Fields named in `cut` are shortened: read_file gives
/// the task's whole `file`, its `result_file` and its `outputs`.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GetTask {
    /// The task's id
    pub(super) id: String,
    /// Wait up to this long for it to end or to need a person
    #[schemars(range(max = 50))]
    pub(super) wait_seconds: Option<usize>,
}

/// Publish a task for a worker or another agent. Give a `type` or an `agent`; list_agents shows both.
/// Any other field of a gitcrew task is accepted too, such as budget, max_retries or not_before.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(extend("additionalProperties" = true))]
pub(super) struct AddTask(#[schemars(with = "UsualFields")] pub(super) Map<String, Value>);

#[derive(JsonSchema)]
#[expect(
    dead_code,
    reason = "a task is read as its file would be, so this only describes one"
)]
struct UsualFields {
    /// What to do, complete in itself
    input: String,
    /// A short name
    title: Option<String>,
    /// The capability that it needs
    #[serde(rename = "type")]
    kind: Option<String>,
    /// The one agent that may take it
    agent: Option<String>,
    /// An id that is taken is refused, so a repeated call adds nothing. Default: from the title
    id: Option<String>,
    /// Ids of tasks that must complete first. It is given their results
    depends_on: Option<Vec<String>>,
    /// Files in the queue to attach
    inputs: Option<Vec<String>>,
    /// Files that it must produce, under results/ or docs/
    outputs: Option<Vec<String>>,
    /// low, normal (the default), high or critical
    priority: Option<String>,
    /// A name for a batch
    group: Option<String>,
    /// A JSON Schema that the result must fit
    schema: Option<Map<String, Value>>,
    /// Whether a person must approve the result
    approval: Option<bool>,
    /// The type of an agent that judges the result, and sends it back until it passes
    review: Option<String>,
    /// It is skipped unless this is true, as in steps.ID.result.ok, where ID is in depends_on
    when: Option<String>,
    /// Ids of tasks. It runs if one of them fails, and is skipped otherwise
    after_failure: Option<Vec<String>>,
}

/// Read a file in the queue, such as an attachment, an output or a flow: as `text`, or `base64` if it
/// is binary. It can't read files on this machine.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ReadFile {
    /// Relative to the queue's root, as in results/report.md
    pub(super) path: String,
    /// The last reply's next_offset
    pub(super) offset: Option<usize>,
}

/// Take a task to do yourself: the one named, or the best ready one. Returns a `token` (null if nothing
/// is ready), the `task`, its `dependencies` with their results, and the `files` that it needs. Do what
/// `input` asks, and heed `context`, `schema`, `outputs`, and `retry_note`, a reviewer's note on
/// `rejected_result`. For what is shortened (`cut`, `…`, `next_offset`, `left_out`), use get_task and
/// read_file. Then call complete_task, fail_task or release_task.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ClaimTask {
    /// The task's id. Naming one that you hold returns it again
    pub(super) id: Option<String>,
    /// Only a task of this type, or one addressed to you with no type
    #[serde(rename = "type")]
    pub(super) kind: Option<String>,
    /// Only a task of this group or run
    pub(super) group: Option<String>,
}

/// Deliver the result of a task that you claimed, with every file in its `outputs`. A task with
/// `approval` or `review` then waits for that.
#[derive(Deserialize, JsonSchema)]
pub(super) struct CompleteTask {
    /// From claim_task
    pub(super) token: String,
    /// The answer. If the task has a `schema`, JSON that fits it
    pub(super) result: String,
    /// The content of each declared output
    #[serde(default)]
    pub(super) outputs: Vec<Output>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Output {
    /// As the task declares it
    pub(super) path: String,
    /// The content
    pub(super) text: Option<String>,
    /// The content of a binary file, in place of text
    pub(super) base64: Option<String>,
}

/// Report that you tried a claimed task and couldn't do it. It is tried again while it has attempts
/// left.
#[derive(Deserialize, JsonSchema)]
pub(super) struct FailTask {
    /// From claim_task
    pub(super) token: String,
    /// What went wrong. The next attempt sees it
    #[schemars(length(min = 1))]
    pub(super) error: String,
    /// false fails the task for good. Default true
    pub(super) retry: Option<bool>,
}

/// Give a claimed task back undone, with no attempt spent.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ReleaseTask {
    /// From claim_task
    pub(super) token: String,
}

/// List the workflows that run_flow takes by name, with their parameters. `learnt` ones come from
/// earlier runs and plans that succeeded.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ListFlows {
    #[serde(flatten)]
    pub(super) page: Page,
}

/// Start a run of a workflow, from a `name` or a `definition`. Each step becomes a task with the id
/// RUN.STEP in the group RUN. Workers do the steps, in parallel where they can; or claim them yourself.
#[derive(Deserialize, JsonSchema)]
pub(super) struct RunFlow {
    /// A flow that list_flows shows
    pub(super) name: Option<String>,
    /// A flow as JSON or YAML, as in {"name": "report", "steps": [{"id": "find", "type": "search",
    /// "prompt": "Find sources"}, {"id": "write", "type": "write", "prompt": "Write it up",
    /// "depends_on": ["find"], "outputs": ["results/report.md"]}]}. A step may also have agent, schema,
    /// approval, review, when, after_failure, discipline, max_retries and timeout_seconds; the flow, edges
    /// and max_parallelism. A prompt or a `when` can use steps.ID.result
    pub(super) definition: Option<String>,
    /// A value for each of the flow's parameters
    #[serde(default)]
    pub(super) parameters: Map<String, Value>,
    /// The run's id. One that is taken is refused, so a repeated call starts nothing
    pub(super) id: Option<String>,
    /// Create it without starting it; steer_run starts it
    pub(super) draft: Option<bool>,
}

/// List the runs of workflows, newest first.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ListRuns {
    /// Any of draft, active, running, completed, failed, cancelled
    #[serde(default)]
    pub(super) state: Vec<String>,
    #[serde(flatten)]
    pub(super) page: Page,
}

/// Show a run's state and progress, and its steps in brief. A step with `ready` true can be claimed
/// now.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GetRun {
    /// The run's id
    pub(super) id: String,
    /// Wait up to this long for it to end
    #[schemars(range(max = 50))]
    pub(super) wait_seconds: Option<usize>,
    #[serde(flatten)]
    pub(super) page: Page,
}

/// Start a draft run, cancel a run, or retry its failed, cancelled and stale steps.
#[derive(Deserialize, JsonSchema)]
pub(super) struct SteerRun {
    /// The run's id
    pub(super) id: String,
    pub(super) action: RunAction,
    /// Cancel or retry only this step
    pub(super) step: Option<String>,
    /// Advice for the retry
    pub(super) note: Option<String>,
}

/// List the agents and roles, with the task types that each takes and the tasks that it holds.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ListAgents {
    #[serde(flatten)]
    pub(super) page: Page,
}

/// Send another agent a message. If it `wakes` its reader, a worker makes a task of it; otherwise it
/// waits for the reader's shift or next task.
#[derive(Deserialize, JsonSchema)]
pub(super) struct SendMessage {
    /// An agent's id, or its role's alias
    pub(super) to: String,
    /// The message
    pub(super) text: String,
    /// low, normal (the default), high or critical
    pub(super) priority: Option<String>,
}

/// Search the queue's whole history of tasks, results, errors, notes and events. Returns what holds all
/// the words, newest first.
#[derive(Deserialize, JsonSchema)]
pub(super) struct SearchMemory {
    /// Words to find. No character is an operator
    pub(super) query: String,
    /// Only task, result, error, note or event
    pub(super) kind: Option<String>,
    /// Default 20
    #[schemars(range(min = 1, max = 100))]
    pub(super) limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum RunAction {
    Start,
    Cancel,
    Retry,
}

#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct Page {
    /// Default 20
    #[schemars(range(min = 1, max = 100))]
    pub(super) limit: Option<usize>,
    /// The last reply's next_offset
    pub(super) offset: Option<usize>,
}

/// Trims an optional name or keyword. Blank counts as absent, because models send "" for what they omit.
pub(super) fn word(given: &Option<String>) -> Option<&str> {
    given
        .as_deref()
        .map(str::trim)
        .filter(|word| !word.is_empty())
}
