//! The built-in tasks that need a model, and the top-level executor that dispatches every task.

pub(crate) mod architect;
pub(crate) mod ask;
pub(crate) mod hire;
mod own_executor;

use std::sync::Arc;

use tokio::sync::watch;

use crate::attempt::{Attempt, Executor, Failure};
use crate::executor::router::Routes;
use crate::format::builtin::Builtin;

/// Dispatches each attempt. An attempt keeps the routes with which it began, even if the
/// settings are reloaded.
pub(crate) struct Router(pub(crate) watch::Receiver<Arc<Routes>>);

impl Executor for Router {
    async fn execute(&self, attempt: &Attempt) -> Result<String, Failure> {
        let routes = self.0.borrow().clone();
        let outcome = match attempt.task().builtin() {
            Some(Builtin::Ask) => ask::run(&routes, attempt).await,
            Some(Builtin::Hire) => hire::run(&routes, attempt).await,
            Some(Builtin::Architect) => architect::run(&routes, attempt).await,
            Some(Builtin::Merge | Builtin::Hook) => routes.workspace_config.step(attempt).await,
            // The worker runs an `each` task itself, and nobody claims a container, so neither gets here.
            Some(Builtin::Summary | Builtin::Each | Builtin::Container) | None => {
                routes.perform(attempt).await
            }
        };
        match outcome {
            Err(failure) => Err(routes.diagnose(attempt, failure).await),
            done => done,
        }
    }
}
