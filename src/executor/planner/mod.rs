//! An `ask`: has the agent's own executor write a plan, waits for its subtasks, and has it report.

mod requests;

pub(super) use requests::asking_for;
use serde_json::{Value, json};

use super::Failure;
use super::correction::{self, CallError, Rejected};
use super::reply::Check;
use super::router::Routes;
use crate::attempt::Attempt;
use crate::model::checkpoint::{Act, Checkpoint};
use crate::model::memory::Feedback;
use crate::model::plan::Plan;
use crate::model::transcript::{Entry, Kind};
use crate::model::{document, text};
use crate::rules::{delegate, plans, progress, suspension};

/// The ids of the plan's subtasks. It lands with them, so no later attempt plans again.
const PART: &str = "subtasks.json";
const EVIDENCE_BYTES: usize = 300;

pub(super) async fn run(routes: &Routes, attempt: &Attempt) -> Result<String, Failure> {
    let (task, snapshot) = (attempt.task(), &attempt.snapshot);
    let awaited = progress::usable(task).map_or(&[][..], |resume| &resume.subtasks);
    if !awaited.is_empty() {
        // A person can set it to pending before its time.
        if suspension::open(snapshot, awaited).next().is_some() {
            return Err(Failure::suspension(attempt, awaited.to_vec()));
        }
        let request = requests::report(attempt, awaited, "");
        return routes.perform(&request).await;
    }
    if let Some(ids) = handed_out(attempt).await? {
        return Err(Failure::suspension(attempt, ids));
    }

    let plan = plan(routes, attempt).await?;
    for taste in &plan.preferences {
        let feedback = Feedback {
            agent: taste.agent.clone(),
            category: taste.category.clone(),
            value: taste.value.clone(),
            evidence: text::abridge(&task.input(), EVIDENCE_BYTES),
            is_against: false,
        };
        // A paid plan is worth more than what it noticed in passing.
        if let Err(why) = attempt.act(Act::Prefer(feedback)) {
            attempt.note(Entry::new(
                Kind::Note,
                format!("a preference was not kept: {why}"),
            ));
        }
    }
    if plan.tasks.is_empty() {
        if task.outputs.is_empty() && task.schema().is_none() && task.check.is_none() {
            return Ok(plan.reply);
        }
        restart(attempt, None).await?;
        return routes
            .perform(&requests::report(attempt, &[], &plan.reply))
            .await;
    }
    let ids = hand_out(attempt, &plan)?;
    restart(attempt, Some(&ids)).await?;
    Err(Failure::suspension(attempt, ids))
}

async fn plan(routes: &Routes, attempt: &Attempt) -> Result<Plan, Failure> {
    let (own, others) = plans::team(&attempt.snapshot, attempt.agent())
        .map_err(|why| Failure::permanent(why.message))?;
    let aliases = others.iter().filter_map(|role| role.alias.as_deref());
    let names = others.iter().map(|role| role.name.as_str());
    let names: Vec<_> = names.chain(aliases).collect();
    let schema = Plan::schema(&own.name, &names);
    let request = |rejected: &Rejected| requests::plan(attempt, &others, &schema, rejected);
    ask_own_executor(routes, attempt, ("a plan", &schema), request, |json| {
        Plan::parse(&json)
    })
    .await
}

/// Has the executor of the attempt's agent do the task that `request` makes, until its reply fits
/// `schema` and `accept` takes it. At first `request` is given an empty rejection.
pub(super) async fn ask_own_executor<T>(
    routes: &Routes,
    attempt: &Attempt,
    (what, schema): (&str, &Value),
    request: impl Fn(&Rejected) -> Attempt,
    accept: impl Fn(String) -> Result<T, String>,
) -> Result<T, Failure> {
    let (fits, request) = (Check::schema(schema).map_err(Failure::permanent)?, &request);
    let ask = |rejected: Option<Rejected>| async move {
        if rejected.is_some() {
            restart(attempt, None).await?;
        }
        Ok(routes
            .perform(&request(&rejected.unwrap_or_default()))
            .await?)
    };
    let accept = |reply: &str| accept(fits.accept(reply)?);
    let why = match correction::until_accepted(what, Some(attempt), ask, accept).await {
        Ok(accepted) => return Ok(accepted),
        Err(CallError::Other(failure)) => return Err(failure),
        Err(CallError::Reply(why)) => why,
    };
    restart(attempt, None).await?;
    Err(Failure::new(why))
}

/// Stages a subtask for each step, and returns their ids.
fn hand_out(attempt: &Attempt, plan: &Plan) -> Result<Vec<String>, Failure> {
    let mut ids: Vec<String> = Vec::new();
    for step in &plan.tasks {
        let id = delegate::next_id(&attempt.view(), attempt.task());
        let earlier = plan.tasks.iter().zip(&ids);
        let after = earlier.filter(|(other, _)| step.depends_on.contains(&other.id));
        let after: Vec<_> = after.map(|(_, id)| id).collect();
        let mut task =
            json!({"id": id, "agent": step.agent, "title": step.title, "input": step.input});
        let own = attempt.task();
        // The team works from what the request came with.
        let after = after.into_iter().chain(&own.depends_on).collect::<Vec<_>>();
        for (key, value, is_set) in [
            ("depends_on", json!(after), !after.is_empty()),
            ("inputs", json!(own.inputs), !own.inputs.is_empty()),
            (
                "priority",
                json!(own.priority),
                own.document.has_key("priority"),
            ),
            ("approval", json!(true), step.approval),
        ] {
            if is_set {
                task[key] = value;
            }
        }
        let task = task.to_string();
        attempt
            .act(Act::Create { task })
            .map_err(|why| Failure::new(format!("the subtask {id} was refused: {why}")))?;
        ids.push(id);
    }
    Ok(ids)
}

/// The subtasks of a worker that died after they had landed, and before its suspension did.
pub(super) async fn handed_out(attempt: &Attempt) -> Result<Option<Vec<String>>, Failure> {
    let saved = attempt.saved().await.map_err(Failure::reading)?;
    Ok(saved.get(PART).map(serde_json::from_slice).transpose()?)
}

/// Drops whatever the executor saved, so that it takes the next request for a new one.
pub(super) async fn restart(attempt: &Attempt, subtasks: Option<&[String]>) -> Result<(), Failure> {
    let mut checkpoint = Checkpoint {
        turn: attempt.saved().await.map_err(Failure::reading)?.turn + 1,
        ..Checkpoint::default()
    };
    if let Some(ids) = subtasks {
        checkpoint.set(PART, document::file_bytes(&ids));
    }
    attempt.save(checkpoint).map_err(Failure::new)
}
