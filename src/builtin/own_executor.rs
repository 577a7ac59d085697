//! Puts a built-in task's question to the agent's own executor, as an ordinary task.

use serde_json::Value;

use crate::attempt::subtasks::restart;
use crate::attempt::{Attempt, Failure};
use crate::executor::correction::{self, CallError, Rejected};
use crate::executor::reply::Check;
use crate::executor::router::Routes;
use crate::format::task::Task;

/// Has the agent's executor do the task that `request` makes, until the reply fits `schema` and `accept`
/// takes it. On the first call, `request` is given an empty rejection.
pub(super) async fn ask<T>(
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

/// Like [`asking`], but the task wants only a reply that fits `schema`: no outputs, check or code.
pub(super) fn asking_for(
    attempt: &Attempt,
    input: &str,
    schema: &Value,
    subtasks: &[String],
) -> Task {
    let mut task = asking(attempt, input, subtasks);
    task.document.set("schema", schema);
    for key in ["outputs", "output_shape", "check", "code"] {
        task.document.remove(key);
    }
    (task.outputs, task.check, task.code) = (Vec::new(), None, None);
    task
}

/// A copy of the attempt's task with a new `input`, which also depends on the completed `subtasks`.
pub(super) fn asking(attempt: &Attempt, input: &str, subtasks: &[String]) -> Task {
    let mut task = attempt.task().clone();
    task.document.set("input", input);
    (task.input_key, task.title) = (Some("input"), None);
    // Reversed: the last steps are closest to the final answer, so they get room in the prompt first.
    let completed = subtasks
        .iter()
        .rev()
        .filter(|id| attempt.snapshot.is_satisfied(id));
    task.depends_on.splice(..0, completed.cloned());
    task
}
