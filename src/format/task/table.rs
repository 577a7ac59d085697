//! Every field of a task file, with all that other code must know about it.
//!
//! To add a field, give it a row here. If a rule needs its value, also parse it in `read.rs`.

use Trait::*;

pub(crate) struct Field {
    pub(crate) name: &'static str,
    /// One bit for each of its traits.
    traits: u16,
    /// The description that an editor shows for the field.
    pub(crate) about: &'static str,
    /// The definition in `gitcrew schema`'s `values.json` that its value must fit. With none, any value.
    pub(crate) shape: Option<&'static str>,
    /// Other tools' names for the field, in lower case with no `_` or `-`. Such a key counts as a mistake.
    pub(crate) synonyms: &'static [&'static str],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trait {
    /// The first field with this trait that isn't blank is the task's input.
    ServesAsInput,
    /// Part of what the task asks for, as the input is: changing it makes a result stale. The hash
    /// is stored in completed tasks, so a released field can never gain or lose this trait.
    InSpec,
    /// The field can keep the task from starting, so a misspelling of its name holds the task.
    Restrains,
    /// Only workers write it. It doesn't count towards the size limit, and `reset` clears it.
    ByWorker,
    /// Nobody types it, so no unknown key is taken for a misspelling of it.
    Bookkeeping,
    /// A flow may set it in a step, and in its `defaults`.
    OnEveryStep,
    /// An agent may set it on a subtask.
    OpenToSubtasks,
    /// A subtask takes it from its parent.
    Inherited,
    /// The MCP server shows it in a list of tasks.
    InListing,
    /// When a whole task doesn't fit in an MCP reply, this field is kept, as are the `InListing` fields.
    NeededToWork,
    /// `show` prints it in a place of its own, or not at all.
    ShownApart,
}

pub(crate) const FIELDS: &[Field] = &[
    field("id", &[InListing, ShownApart])
        .about("What other tasks and commands call it. By default the file's stem.")
        .shaped("name"),
    field("input", &[ServesAsInput, OpenToSubtasks, InListing, ShownApart])
        .about("What to do, as text or any JSON."),
    field("prompt", &[ServesAsInput])
        .about("Serves for a missing `input`."),
    field("description", &[ServesAsInput])
        .about("Serves for a missing `input` and `prompt`."),
    field("title", &[ServesAsInput, OpenToSubtasks, InListing])
        .about("A line for lists. It is the input too, if there is no other."),
    field("inputs", &[InSpec, OnEveryStep, OpenToSubtasks, NeededToWork])
        .about("Files on the queue's branch to attach.")
        .shaped("names"),
    field("type", &[InSpec, OnEveryStep, OpenToSubtasks, InListing])
        .about("The capability that a worker needs to take it.")
        .shaped("name"),
    field("agent", &[InSpec, Restrains, OnEveryStep, InListing])
        .about("The one agent that may take it.")
        .shaped("name"),
    field("discipline", &[InSpec, OnEveryStep])
        .about("Which of the worker's models does it.")
        .shaped("discipline"),
    field("depends_on", &[InSpec, Restrains, OpenToSubtasks, InListing])
        .about("The ids of tasks, or the names of groups, that must be completed first.")
        .shaped("names")
        .elsewhere(&["dependencies", "dependency", "depends", "deps", "after", "needs", "requires", "blockedby", "prerequisites"]),
    field("outputs", &[InSpec, OpenToSubtasks, NeededToWork])
        .about("Files that it must produce, as paths in the queue.")
        .shaped("names"),
    field("max_retries", &[OnEveryStep, Inherited])
        .about("Attempts after the first. By default 3, or what gitcrew.json says.")
        .shaped("count")
        .elsewhere(&["retries", "retry", "maxretry", "maxattempts"]),
    field("timeout_seconds", &[OnEveryStep, Inherited])
        .about("For one attempt: seconds, or a duration such as 10m. By default 1800, or what gitcrew.json says.")
        .shaped("timeout")
        .elsewhere(&["timeout", "timeoutsecs", "timeoutsec", "timeouts"]),
    field("approval", &[Restrains, OnEveryStep])
        .about("true: a person approves its result. before: a person approves its start.")
        .shaped("approval")
        .elsewhere(&["approve", "needsapproval", "requiresapproval", "requireapproval", "approvalrequired"]),
    field("review", &[Restrains, OnEveryStep, Inherited])
        .about("An agent judges its result: the reviewer's type, or its `type`, `agent`, `prompt` and `rounds`.")
        .shaped("review")
        .elsewhere(&["review.type", "review.agent", "review.prompt", "review.rounds"]),
    field("when", &[Restrains])
        .about("A Jinja expression such as steps.check.result.ok. If it is false, the task is skipped.")
        .shaped("text"),
    field("after_failure", &[Restrains])
        .about("The ids of tasks. It runs if one of them fails, and is skipped otherwise.")
        .shaped("names"),
    field("priority", &[OnEveryStep, OpenToSubtasks])
        .about("low (1), normal (3), high (6), critical (10) or a number. The highest starts first.")
        .shaped("priority"),
    field("budget", &[Restrains, OnEveryStep])
        .about("The most that all its attempts and subtasks may spend.")
        .shaped("cap")
        .elsewhere(&["budget.usd", "budget.tokens", "budgetusd", "budgettokens", "tokenbudget", "maxbudget", "maxbudgetusd", "maxusd", "maxcost", "maxcostusd"]),
    field("schema", &[InSpec, OnEveryStep, OpenToSubtasks, NeededToWork])
        .about("A JSON Schema that the result must fit.")
        .shaped("json_schema"),
    field("output_shape", &[InSpec])
        .about("A JSON Schema that guides a model in writing the .json outputs.")
        .shaped("json_schema"),
    field("split", &[OnEveryStep])
        .about("true: input that exceeds the model's context is asked about in parts, and the answers are combined.")
        .shaped("switch"),
    field("check", &[InSpec, Restrains, OnEveryStep])
        .about("The name of a check in the workers' worker.toml, which must pass.")
        .shaped("check"),
    field("code", &[InSpec, Restrains, OnEveryStep])
        .about("Work on a checkout: true, a repository's name, or its `repo`, `base` and `merge`.")
        .shaped("code")
        .elsewhere(&["code.repo", "code.base", "code.merge"]),
    field("not_before", &[Restrains])
        .about("The earliest start, with its zone, as in 2027-01-02T09:00:00+08:00.")
        .shaped("time")
        .elsewhere(&["runat", "runafter", "startat", "startafter", "scheduledat"]),
    field("group", &[Inherited, InListing])
        .about("A name for a batch, to look at or steer as one.")
        .shaped("name"),
    field("context", &[InSpec, NeededToWork])
        .about("Free data. It reaches the prompt."),
    field("parent", &[])
        .about("The task whose budget it shares.")
        .shaped("name"),
    field("parent_id", &[])
        .about("Serves for `parent`.")
        .shaped("name"),
    field("state", &[Restrains, InListing, ShownApart])
        .about("Setting it to pending buys another attempt.")
        .shaped("state"),
    field("status", &[Restrains])
        .about("Serves for a missing `state`."),
    field("created_at", &[])
        .about("Orders tasks of one priority."),
    field("updated_at", &[])
        .about("When it last changed."),
    field("assigned_to", &[ByWorker, InListing])
        .about("Written by workers: the agent that holds it."),
    field("claim", &[ByWorker, ShownApart])
        .about("Written by workers: the running attempt's token and lease."),
    field("result", &[ByWorker, InListing, ShownApart])
        .about("Written by workers: the answer."),
    field("result_file", &[ByWorker, NeededToWork])
        .about("Written by workers: the file with the whole of a long result."),
    field("attempts", &[ByWorker, ShownApart])
        .about("Written by workers: each attempt's agent, outcome and error."),
    field("usage", &[ByWorker, ShownApart])
        .about("Written by workers: tokens and cost."),
    field("spec", &[ByWorker, ShownApart])
        .about("Written by workers: a hash of what was asked."),
    field("result_hash", &[ByWorker, Bookkeeping, ShownApart])
        .about("Written by workers: in a group, a hash of the answer, by which an edit with plain git is noticed."),
    field("group_sizes", &[ByWorker, Bookkeeping, ShownApart])
        .about("Written by workers: how many tasks each group in `depends_on` had when this one started."),
    field("before_stale", &[ByWorker, Bookkeeping, ShownApart])
        .about("Written by workers: what a stale task was made from, so that it can stand again if that turns out the same."),
    field("resume", &[ByWorker, ShownApart])
        .about("Written by workers: the checkpoint, and what it waits for."),
    field("retry_note", &[ByWorker, NeededToWork])
        .about("Written by workers: a person's or a reviewer's note for the next attempt."),
    field("last_correction", &[ByWorker, Bookkeeping])
        .about("Written by workers: a person's latest note or corrected result."),
    field("keeps_items", &[ByWorker, Bookkeeping, ShownApart])
        .about("Written by workers: a step with `each` runs again only for the items that have changed."),
    field("rejected_result", &[ByWorker, NeededToWork, ShownApart])
        .about("Written by workers: the result that was sent back."),
    field("rejected_result_file", &[ByWorker, Bookkeeping, NeededToWork])
        .about("Written by workers: the file with the whole of a long result that was sent back."),
    field("approved_spec", &[ByWorker, ShownApart])
        .about("Written by workers: the `spec` whose start a person approved."),
    field("review_rounds", &[ByWorker, Bookkeeping, ShownApart])
        .about("Written by workers: each review's task and verdict."),
    field("earlier_failures", &[ByWorker, Bookkeeping, NeededToWork])
        .about("Written by workers: what had failed when a task with `after_failure` was claimed."),
    field("skip_reason", &[ByWorker, Bookkeeping, ShownApart])
        .about("Written by workers: why it was skipped."),
    field("answered_questions", &[ByWorker, Bookkeeping])
        .about("Written by workers: what an assistant asked about a request, and was told."),
    field("review_of", &[Bookkeeping, NeededToWork])
        .about("In a review: the task whose result it judges."),
    field("from_flow", &[InSpec, Bookkeeping, ShownApart])
        .about("In a step: the values for its `when`, and for an `input` that is filled in when it starts."),
    field("asked_by", &[Bookkeeping])
        .about("In a request: whose conversation it is part of."),
    field("$schema", &[Bookkeeping])
        .about("Where an editor finds this schema. gitcrew ignores it.")
        .shaped("address"),
    field("row", &[Bookkeeping])
        .about("In a batch: the row's cells, position and source."),
    field("imported_from", &[Bookkeeping, ShownApart])
        .about("Written by `import`: the item that it came from, and any `hold` that keeps it from starting."),
    field("wake", &[Bookkeeping])
        .about("Written by workers: what woke its agent."),
    field("ambient", &[Bookkeeping])
        .about("Written by workers: what its agent was spared."),
    field("follows_attempt", &[Bookkeeping])
        .about("In a follow-up: the attempt whose approval it waits for."),
];

/// The names of the fields that have `wanted`, in the table's order.
pub(crate) fn with(wanted: Trait) -> impl Iterator<Item = &'static str> + Clone {
    let fields = FIELDS.iter().filter(move |field| field.has(wanted));
    fields.map(|field| field.name)
}

/// Whether `key` is a field that has `wanted`.
pub(crate) fn has(key: &str, wanted: Trait) -> bool {
    with(wanted).any(|name| name == key)
}

impl Field {
    pub(crate) fn has(&self, wanted: Trait) -> bool {
        self.traits & (1 << wanted as u16) != 0
    }

    const fn about(self, about: &'static str) -> Self {
        Self { about, ..self }
    }

    const fn shaped(self, shape: &'static str) -> Self {
        Self {
            shape: Some(shape),
            ..self
        }
    }

    const fn elsewhere(self, synonyms: &'static [&'static str]) -> Self {
        Self { synonyms, ..self }
    }
}

const fn field(name: &'static str, traits: &[Trait]) -> Field {
    let (mut bits, mut next) = (0, 0);
    while next < traits.len() {
        bits |= 1 << traits[next] as u16;
        next += 1;
    }
    Field {
        name,
        traits: bits,
        about: "",
        shape: None,
        synonyms: &[],
    }
}
