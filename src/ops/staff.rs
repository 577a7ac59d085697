//! Hires and dismisses the team's agents.

use serde_json::Value;
use serde_json::value::RawValue;

use super::{add, bad_request, submit};
use crate::format::builtin::Builtin;
use crate::format::document::Document;
use crate::format::record::State;
use crate::format::task::Task;
use crate::format::text;
use crate::queue::{Error, Queue};
use crate::rules::Operation;
use crate::rules::features::{agenda, hiring};
use crate::rules::lifecycle::readiness;

pub(crate) struct Hire {
    /// What the team needs, or the name of an inactive role.
    pub(crate) need: String,
    /// The role that writes the new role. By default a role with `can_hire`, or the assistant.
    pub(crate) recruiter: Option<String>,
    pub(crate) priority: Box<RawValue>,
}

pub(crate) enum Hiring {
    /// An existing role with this name was activated.
    Activated(String),
    /// The task `id` was added, in which the recruiter writes the role.
    Requested { id: String, is_off_duty: bool },
}

pub(crate) struct Dismissed {
    pub(crate) name: String,
    /// The ids of the tasks that the agent was running.
    pub(crate) released: Vec<String>,
    /// The ids of the tasks that name the dismissed agent as their `agent`, and so can't start.
    pub(crate) held: Vec<String>,
}

pub(crate) async fn hire(queue: &Queue, hire: Hire) -> Result<Hiring, Error> {
    let (snapshot, need) = (queue.snapshot(), hire.need.trim());
    if need.is_empty() {
        return Err(bad_request("say what you need"));
    }
    if let Some(name) = snapshot.team.name(&hire.need) {
        let request = agenda::Request::Activate(name.to_owned());
        submit(queue, |by| Operation::Agenda { request, by }).await?;
        return Ok(Hiring::Activated(name.to_owned()));
    }
    let is_word = need.is_ascii() && !need.contains(' ');
    if let Some(near) = text::closest(need, snapshot.team.names()).filter(|_| is_word) {
        return Err(bad_request(format!(
            "did you mean the role {near}? To have a new one written, describe it in several words"
        )));
    }
    hiring::check_room(&snapshot)?;
    let mut task = Document::default();
    task.set("id", &format!("hire-{}", text::head(&queue.random_id(), 6)));
    task.set("type", &Builtin::Hire);
    task.set(
        "agent",
        &hiring::recruiter(&snapshot, hire.recruiter.as_deref())?.name,
    );
    task.set_raw("priority", hire.priority);
    task.set("input", &hire.need);
    let task = add::one(queue, task).await?;
    let is_off_duty =
        readiness::first_back(&queue.snapshot(), &task, queue.clock().calendar()).is_some();
    Ok(Hiring::Requested {
        id: task.id.clone(),
        is_off_duty,
    })
}

/// The name of the role that a task of [`Hiring::Requested`] added, once it has completed.
pub(crate) fn hired_by(task: &Task) -> Option<String> {
    let result = task.result().filter(|_| task.state == State::Completed)?;
    Some(
        serde_json::from_str::<Value>(&result).ok()?["name"]
            .as_str()?
            .to_owned(),
    )
}

/// `agent` is a role's name or alias.
pub(crate) async fn dismiss(queue: &Queue, agent: &str) -> Result<Dismissed, Error> {
    let request = agenda::Request::Dismiss(agent.to_owned());
    let released = submit(queue, |by| Operation::Agenda { request, by })
        .await?
        .tasks;
    let snapshot = queue.snapshot();
    let name = snapshot.team.name(agent).unwrap_or(agent);
    let is_dismissed = |agent: &String| snapshot.team.name(agent) == Some(name);
    let held = snapshot
        .unfinished()
        .filter(|task| task.agent.as_ref().is_some_and(is_dismissed));
    Ok(Dismissed {
        name: name.to_owned(),
        released: released.iter().map(|task| task.id.clone()).collect(),
        held: held.map(|task| task.id.clone()).collect(),
    })
}
