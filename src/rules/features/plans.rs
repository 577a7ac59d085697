//! Who may plan, for whom, and what is kept of a plan that worked.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::memory::patterns::{self, Success};
use crate::format::builtin::Builtin;
use crate::format::document::Document;
use crate::format::role::Role;
use crate::format::task::Task;
use crate::format::text;
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::lifecycle::suspension;
use crate::rules::snapshot::Snapshot;

/// The roles that take a request if it names no agent.
const ASSISTANTS: [&str; 2] = ["assistant", "ceo"];

/// The field that says whose conversation a request is part of.
pub(crate) const ASKED_BY: &str = "asked_by";
/// The field that lists the assistant's questions about a request, each with its answer.
const ANSWERED: &str = "answered_questions";
/// A conversation is over this long after its last report.
const CONVERSATION: SignedDuration = SignedDuration::from_hours(24);

/// The task that asks the team to do `text`. Its id is also the group of its subtasks.
pub(crate) fn request(
    snapshot: &Snapshot,
    agent: Option<&str>,
    id: &str,
    text: &str,
) -> Result<Document, Refusal> {
    let mut task = Document::default();
    for (key, value) in [
        ("id", id),
        ("type", Builtin::Ask.as_str()),
        ("agent", &assistant(snapshot, agent)?.name),
        ("group", id),
        ("input", text),
    ] {
        task.set(key, value);
    }
    Ok(task)
}

/// The last request that `person` put to `agent` and that has its report, unless that was long ago.
pub(crate) fn last_request<'a>(
    snapshot: &'a Snapshot,
    person: &str,
    agent: &str,
    now: Timestamp,
) -> Option<&'a Arc<Task>> {
    let requests = snapshot.at_hand().filter(|task| {
        task.is(Builtin::Ask)
            && task.has_answer()
            && task.agent.as_deref() == Some(agent)
            && task.text(ASKED_BY).as_deref() == Some(person)
    });
    let last = requests.max_by_key(|task| task.created_at)?;
    (last.updated_at()?.duration_until(now) < CONVERSATION).then_some(last)
}

/// A request goes on from an earlier one by depending on it.
pub(crate) fn is_follow_up(snapshot: &Snapshot, request: &Task) -> bool {
    let mut earlier = request
        .depends_on
        .iter()
        .filter_map(|id| snapshot.dependency(id));
    earlier.any(|task| task.is(Builtin::Ask))
}

/// Puts a person's answer on record in a request's `document`, since the next checkpoint drops it.
pub(in crate::rules) fn keep_answer(task: &Task, document: &mut Document) {
    let resume = task.resume.as_deref().filter(|_| task.is(Builtin::Ask));
    let Some(pair) = resume.and_then(|it| it.question.clone().zip(it.answer.clone())) else {
        return;
    };
    let mut answered = answered(task);
    if answered.last() != Some(&pair) {
        answered.push(pair);
        document.set(ANSWERED, &answered);
    }
}

/// The questions that the request's assistant has asked, each with its answer.
pub(crate) fn answered(request: &Task) -> Vec<(String, String)> {
    let listed = request.field(ANSWERED).map(serde_json::from_value);
    listed.and_then(Result::ok).unwrap_or_default()
}

/// The request's text, and what its assistant has asked and been told about it.
pub(crate) fn clarified(request: &Task) -> String {
    let pairs = answered(request).into_iter();
    request.input()
        + &String::from_iter(pairs.map(|(question, answer)| {
            format!("\n\nThe assistant asked: {question}\nThe person answered: {answer}")
        }))
}

pub(crate) fn request_id(random: &str) -> String {
    format!("ask-{}", text::head(random, 6))
}

/// The role that a request goes to: the `named` role, or else the assistant, or else the only
/// delegating role.
pub(crate) fn assistant<'a>(
    snapshot: &'a Snapshot,
    named: Option<&str>,
) -> Result<&'a Role, Refusal> {
    let delegating: Vec<_> = snapshot
        .team
        .roles()
        .filter(|role| role.can_delegate)
        .collect();
    let is_there = |name: &&str| delegating.iter().any(|role| role.name == *name);
    let name = match (
        named.or(ASSISTANTS.into_iter().find(is_there)),
        delegating.as_slice(),
    ) {
        (Some(name), _) => name,
        (None, [only]) => &only.name,
        (None, []) => {
            let team = &snapshot.team;
            if let Some(broken) = team.names().find_map(|name| team.broken(name)) {
                return Err(Refusal::new(broken.to_string()));
            }
            let why = "no role under agents/ has `can_delegate: true`; `gitcrew init --team studio` adds a team";
            return Err(Refusal::new(why.to_owned()));
        }
        (None, several) => {
            let names: Vec<_> = several.iter().map(|role| role.name.as_str()).collect();
            let names = text::abridge(&names.join(", "), 500);
            return Err(Refusal::new(format!(
                "several roles can delegate, so choose one with --agent: {names}"
            )));
        }
    };
    team(snapshot, name).map(|(own, _)| own)
}

/// The role of the planning `agent`, and the roles that it can delegate to.
pub(crate) fn team<'a>(
    snapshot: &'a Snapshot,
    agent: &str,
) -> Result<(&'a Role, Vec<&'a Role>), Refusal> {
    let refuse = |why: &str| {
        Refusal::new(format!(
            "\"{}\" can't plan, because {why}",
            text::head(agent, 80)
        ))
    };
    let own = snapshot.team.role(agent);
    let own = own.ok_or_else(|| refuse("it has no role under agents/ that can be read"))?;
    let others: Vec<_> = snapshot
        .team
        .roles()
        .filter(|role| role.name != own.name)
        .collect();
    match (own.can_delegate, others.is_empty()) {
        _ if own.is_inactive => Err(refuse("it isn't active")),
        (false, _) => Err(refuse("its role doesn't have `can_delegate: true`")),
        (_, true) => Err(refuse(
            "there is no other role under agents/ to hand work to",
        )),
        _ => Ok((own, others)),
    }
}

/// Learns a pattern if the completing `task` is a plan whose steps all completed.
pub(in crate::rules) fn learn(draft: &mut Draft<'_>, task: &Task, by: &str) {
    let ids = suspension::awaited(task);
    if !task.is(Builtin::Ask) || ids.is_empty() {
        return;
    }
    let name = |id: &String| {
        Some(format!(
            "step{}",
            ids.iter().position(|other| other == id)? + 1
        ))
    };
    let step = |id: &String| {
        let step = draft
            .snapshot
            .dependency(id)
            .filter(|_| draft.snapshot.is_satisfied(id))?;
        // The pattern uses the title, which names the kind of work, while the input is about one request.
        // Braces are removed so that a model's text can't open a tag in the prompt template.
        let title = text::one_line(text::head(step.title.as_deref()?, 200)).replace(['{', '}'], "");
        let mut fields = json!({
            "id": name(id)?,
            "name": title,
            "agent": step.agent.as_deref()?,
            "prompt": format!("{{{{ request }}}}\n\nYour part in this: {title}"),
            "depends_on": Vec::from_iter(step.depends_on.iter().filter_map(name)),
        });
        if step.approval.is_some() {
            fields["approval"] = step.field("approval")?;
        }
        if step.review.is_some() {
            fields["review"] = step.field("review")?;
        }
        Some(fields)
    };
    if let Some(steps) = ids.iter().map(step).collect::<Option<Vec<Value>>>() {
        let success = Success {
            source: &task.id,
            about: &task.input(),
            flow: json!({"parameters": {"request": {"description": "What is wanted"}}, "steps": steps}),
        };
        patterns::learn(draft, &success, by);
    }
}
