//! Human gates: what a task waits for, and what a person's decision does to the task.

use std::collections::HashSet;

use crate::format::builtin::Builtin;
use crate::format::code::Work;
use crate::format::commit::CommitAction;
use crate::format::document::{self, Document};
use crate::format::finished::Product;
use crate::format::gate::{self, Approval, Gate};
use crate::format::ids::Token;
use crate::format::record::State;
use crate::format::task::{self, Task};
use crate::format::{fields, limits, text};
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::features::memory::preferences;
use crate::rules::lifecycle::steer;

/// The field in which a follow-up names the attempt whose approval it waits for.
const FOLLOWS: &str = "follows_attempt";

/// The start of an architect's question that asks for `approve` or `reject`.
pub(crate) const SEEKING: &str = "Do you approve ";

/// What a person decides at a gate.
#[derive(Clone, Debug)]
pub(crate) enum GateDecision {
    Approve,
    Reject {
        note: String,
        /// Whether the note also becomes a preference of the agent, for its later tasks.
        remember: bool,
    },
    Answer(String),
}

/// What a task wants from a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wait<'a> {
    Start,
    Question(&'a str),
    /// A verdict on its result.
    Review,
}

impl GateDecision {
    /// A rejection whose note is about this task only.
    pub(crate) fn reject(note: impl Into<String>) -> Self {
        Self::Reject {
            note: note.into(),
            remember: false,
        }
    }

    pub(in crate::rules) fn recorded_as(&self) -> CommitAction {
        match self {
            Self::Approve => CommitAction::Approved,
            Self::Reject { .. } => CommitAction::Rejected,
            Self::Answer(_) => CommitAction::Answered,
        }
    }

    pub(crate) fn note(&self) -> Option<&str> {
        match self {
            Self::Approve => None,
            Self::Reject { note, .. } | Self::Answer(note) => Some(note),
        }
    }
}

/// Checks the length of a person's note or answer. `what` names the text in the error, as in "an answer".
pub(crate) fn check_text(what: &str, text: &str) -> Result<(), String> {
    if text.trim().is_empty() || text.len() > limits::QUESTION_BYTES {
        let most = limits::QUESTION_BYTES / 1024;
        return Err(format!("{what} has from 1 byte to {most} KiB of text"));
    }
    Ok(())
}

pub(crate) fn wait(task: &Task) -> Option<Wait<'_>> {
    let question = task.resume.as_ref().and_then(|it| it.question.as_deref());
    match task.state {
        State::Pending if task.holds.is_empty() && task.hold_at_source().is_none() => {
            task.unapproved.as_ref().map(|_| Wait::Start)
        }
        State::Waiting => question
            .map(Wait::Question)
            // Another tool may have left a result waiting, with no record of an attempt.
            .or_else(|| task.document.get("result").map(|_| Wait::Review)),
        _ => None,
    }
}

/// The question that a waiting task's agent has asked.
pub(crate) fn question(task: &Task) -> Option<&str> {
    match wait(task)? {
        Wait::Question(question) => Some(question),
        _ => None,
    }
}

/// Whether `question` asks for `approve` or `reject`, not for an answer in words.
pub(crate) fn seeks_verdict(task: &Task, question: &str) -> bool {
    task.is(Builtin::Architect) && question.starts_with(SEEKING) && question.contains('\n')
}

/// Says what the task waits for, with the commands that let it go on.
pub(in crate::rules) fn describe(task: &Task) -> String {
    let id = &task.id;
    match wait(task) {
        None => "waits for a person; `approve` or `answer` lets it run".to_owned(),
        Some(Wait::Start) => format!("starts after `gitcrew approve {id}`"),
        Some(Wait::Question(question)) if seeks_verdict(task, question) => format!(
            "waits for `gitcrew approve {id}` or `gitcrew reject {id} NOTE`, on what `gitcrew show {id}` shows: {question}"
        ),
        Some(Wait::Question(question)) => {
            format!("waits for `gitcrew answer {id} TEXT` to: {question}")
        }
        Some(Wait::Review) if task.is_outdated() => {
            format!("what it was built on has changed since; `gitcrew retry {id}` runs it again")
        }
        Some(Wait::Review) if task.edited => {
            format!("was edited after it gave its result; `gitcrew answer {id} TEXT` runs it again")
        }
        Some(Wait::Review)
            if task.changed_nothing() && task.work().is_some_and(|it| !it.is_empty()) =>
        {
            format!(
                "its last attempt added nothing to its earlier changes, which wait for `gitcrew approve {id}` or `gitcrew reject {id} NOTE`"
            )
        }
        Some(Wait::Review) if task.changed_nothing() => {
            format!(
                "it changed no file, and its answer waits for `gitcrew approve {id}` or `gitcrew reject {id} NOTE`"
            )
        }
        // The task doesn't require approval: its agent chose to wait, often with a question.
        Some(Wait::Review) if task.approval != Some(Approval::After) && task.review.is_none() => {
            format!(
                "its result waits for `gitcrew approve {id}`, `gitcrew answer {id} TEXT` or `gitcrew reject {id} NOTE`"
            )
        }
        Some(Wait::Review) => {
            format!("its result waits for `gitcrew approve {id}` or `gitcrew reject {id} NOTE`")
        }
    }
}

/// Why `decision` doesn't apply to `task`, as words that continue "ID is STATE".
pub(in crate::rules) fn objection(decision: &GateDecision, task: &Task) -> Option<&'static str> {
    match (decision, wait(task)) {
        (GateDecision::Answer(_), Some(Wait::Start)) => {
            Some(", and has no question to answer; `approve` lets it start")
        }
        (GateDecision::Approve, Some(Wait::Review)) if task.edited => Some(
            ", but was edited after it gave its result, which answers another question; `answer` or `reject` runs it again",
        ),
        (_, Some(_)) => None,
        (_, None) if task.state == State::Waiting => None,
        (GateDecision::Answer(_), None) => Some(", and has no question to answer"),
        (_, None) => Some(", and doesn't wait for a person"),
    }
}

/// Writes `decision` into the task's `document`, and returns the task's next state.
pub(in crate::rules) fn apply(
    draft: &mut Draft<'_>,
    decision: &GateDecision,
    task: &Task,
    document: &mut Document,
    by: &str,
) -> State {
    let wait = wait(task);
    if let GateDecision::Reject {
        note,
        remember: true,
    } = decision
        && wait != Some(Wait::Start)
    {
        learn(draft, task, note, by);
    }
    match (wait, decision) {
        (Some(Wait::Start), GateDecision::Approve) => document.set("approved_spec", &task.spec),
        // The step goes on with its other items.
        (Some(Wait::Start), _) if task.is_item() => return State::Skipped,
        (Some(Wait::Start), _) => return State::Cancelled,
        (Some(Wait::Question(_)), _) => {
            let answer = match decision {
                GateDecision::Approve => gate::YES.to_owned(),
                GateDecision::Reject { note, .. } => format!("{}{note}", gate::NO),
                GateDecision::Answer(answer) => answer.clone(),
            };
            let mut resume = document
                .get("resume")
                .and_then(fields::object)
                .unwrap_or_default();
            resume.set("answer", &answer);
            document.set("resume", &resume);
        }
        (Some(Wait::Review), GateDecision::Approve) => return pass(draft, document, by),
        (Some(Wait::Review) | None, _) => {
            decide(
                draft,
                document,
                decision.recorded_as(),
                Some(by),
                decision.note(),
            );
            set_aside(document);
            steer::clear_claim(document);
            if let Some(note) = decision.note() {
                steer::send_back_with(document, note);
            }
        }
    }
    State::Pending
}

/// Approves a waiting result, and returns the task's next state.
pub(super) fn pass(draft: &Draft<'_>, document: &mut Document, by: &str) -> State {
    decide(draft, document, CommitAction::Approved, Some(by), None);
    State::Completed
}

/// Rejects a waiting result for its reviewer, whose notes are on record in their round.
pub(super) fn turn_down(
    draft: &Draft<'_>,
    document: &mut Document,
    by: &str,
    notes: &str,
) -> State {
    decide(draft, document, CommitAction::Rejected, Some(by), None);
    set_aside(document);
    steer::clear_claim(document);
    document.set("retry_note", notes);
    State::Pending
}

/// Setting a task back to `pending` by hand rejects its result. The next claim puts that on record.
pub(in crate::rules) fn notice_rejection(draft: &Draft<'_>, task: &Task, document: &mut Document) {
    let gate = task.attempts.last().and_then(|last| last.gate.as_deref());
    if gate.is_some_and(|gate| gate.verdict.is_none()) && document.get("result").is_some() {
        let note = task
            .text("retry_note")
            .filter(|note| !note.trim().is_empty());
        decide(
            draft,
            document,
            CommitAction::Rejected,
            None,
            note.as_deref(),
        );
        set_aside(document);
    }
}

fn learn(draft: &mut Draft<'_>, task: &Task, note: &str, by: &str) {
    // A question leaves no attempt record, so only the task's `agent` field can say who asked it.
    let author = task.attempts.last().filter(|last| last.gate.is_some());
    let author = author.and_then(|last| last.agent.as_deref());
    if let Some(agent) = task
        .assigned_to
        .as_deref()
        .or(author)
        .or(task.agent.as_deref())
    {
        preferences::rejected(draft, agent, task, note, by);
    }
}

/// Moves the result to `rejected_result`, which the next attempt is shown.
fn set_aside(document: &mut Document) {
    if let Some(result) = document.get("result").map(ToOwned::to_owned) {
        document.set_raw("rejected_result", result);
        match document.get("result_file").map(ToOwned::to_owned) {
            Some(file) => document.set_raw("rejected_result_file", file),
            None => document.remove("rejected_result_file"),
        }
        steer::clear_result(document);
    }
}

fn decide(
    draft: &Draft<'_>,
    document: &mut Document,
    verdict: CommitAction,
    by: Option<&str>,
    note: Option<&str>,
) {
    let mut attempts = task::raw_attempts(document);
    let last = attempts.pop().and_then(|raw| fields::object(&raw));
    if let Some(mut last) = last.filter(|last| last.has_key("gate")) {
        let gate = Gate {
            verdict: Some(verdict.to_string()),
            by: by.map(str::to_owned),
            marked: false,
            note: note.map(|note| text::abridge(note, limits::ERROR_BYTES)),
            at: Some(fields::stamp(draft.now)),
        };
        last.set("gate", &gate);
        attempts.push(document::raw(&last));
        document.set_lines("attempts", &attempts);
    }
}

/// The gate at which `product` must wait before `task` counts as completed, if any.
pub(crate) fn due(task: &Task, product: &Product, work: Option<&Work>) -> Option<Gate> {
    // A report or a verdict may quote the marker of the work that it is about.
    let only_quotes = task.is_review() || task.builtin().is_some_and(Builtin::only_reports);
    let is_marked = !only_quotes && gate::is_marked(&product.result, product.is_json);
    let is_gated = task.approval == Some(Approval::After) || task.review.is_some();
    (is_marked || is_gated || work.is_some_and(|work| work.unchanged)).then(|| Gate {
        marked: is_marked && task.review.is_some(),
        ..Gate::default()
    })
}

/// Whether a waiting result needs a person even once its reviewer has passed it.
pub(super) fn asks_person(task: &Task) -> bool {
    let is_marked = match task.attempts.last().and_then(|last| last.gate.as_deref()) {
        Some(gate) if gate.verdict.is_none() && gate.marked => true,
        _ => task.result().is_some_and(|it| gate::is_marked(&it, true)),
    };
    is_marked || task.approval == Some(Approval::After)
}

/// Makes the follow-ups of a result that awaits approval wait for it too.
pub(in crate::rules) fn hold_back(follow_ups: &mut [Document], task: &Task, token: &Token) {
    for follow_up in follow_ups {
        let after = follow_up
            .get("depends_on")
            .map_or(Ok(Vec::new()), fields::names);
        // An unreadable `depends_on` is left as it is, so that adding the follow-up is refused.
        if let Ok(mut after) = after {
            after.extend((!after.contains(&task.id)).then(|| task.id.clone()));
            follow_up.set("depends_on", &after);
        }
        follow_up.set(FOLLOWS, token);
    }
}

/// Retires the follow-ups of the task's earlier results, which a person rejected. A follow-up whose
/// id is reused in `new` is deleted, and the others are cancelled.
pub(in crate::rules) fn retire_follow_ups(
    draft: &mut Draft<'_>,
    task: &Task,
    new: &[Document],
    by: &str,
) -> Result<(), Refusal> {
    let gated = task
        .attempts
        .iter()
        .filter(|attempt| attempt.gate.is_some());
    let tokens: HashSet<_> = gated
        .filter_map(|attempt| Some(attempt.token.clone()?.0))
        .collect();
    if tokens.is_empty() {
        return Ok(());
    }
    let follows = |other: &Task| {
        other
            .text(FOLLOWS)
            .is_some_and(|token| tokens.contains(&token))
    };
    let waiting = draft.snapshot.dependents(&task.id);
    let old: Vec<_> = waiting
        .filter(|other| follows(other) && other.attempts.is_empty())
        .cloned()
        .collect();
    let ids: HashSet<_> = new
        .iter()
        .filter_map(|new| fields::name(new.get("id")?).ok())
        .collect();
    for old in old {
        if ids.contains(&old.id) {
            draft.write(&old.file, None);
        } else {
            let old = draft.rewrite(&old, old.document.clone(), State::Cancelled)?;
            let note = "the result that it followed was turned down";
            draft.record(CommitAction::Cancelled, Some(&old), by, Some(note));
        }
    }
    Ok(())
}
