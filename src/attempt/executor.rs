//! What a worker asks of an executor: one attempt in, and a result or a failure out.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;

use super::Attempt;
use crate::rules::policy::budget::Shortfall;
use crate::rules::policy::route::Cure;

/// Does tasks for a [`Worker`](crate::Worker), several at once if it has several slots.
pub trait Executor: Send + Sync + 'static {
    /// Does one task and returns its result. For a task with a `schema`, that is JSON text, which
    /// the worker validates. A panic fails the attempt. The future may be dropped at any await
    /// once [`Attempt::cancelled`] has resolved.
    fn execute(&self, attempt: &Attempt) -> impl Future<Output = Result<String, Failure>> + Send;
}

/// Why an attempt has no result. Any error converts into a `Failure` that spends one of the task's attempts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub(crate) message: String,
    pub(crate) disposition: Disposition,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Disposition {
    Attempt,
    Task,
    /// What ran the task died. That spends an attempt, though the task may not be the cause.
    Interrupted,
    /// The worker seems to be at fault.
    Worker(Trouble),
    /// The claim's charge is used up.
    Budget,
    /// The message is a question, and the task waits for its answer.
    Person,
    /// The task is suspended until the subtasks that the attempt awaits have ended.
    Subtasks,
    /// The task resumes from its checkpoint, but not before this time.
    Rest(Option<Timestamp>),
}

/// What is known of a failure that seems to be no fault of the task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Trouble {
    /// What would end it, if it came from the model or the coding agent's service.
    pub(crate) cure: Option<Cure>,
    /// How long the service asked the worker to wait.
    pub(crate) wait: Option<Duration>,
    /// Whether the service still answers other requests, if that is known.
    pub(crate) is_up: Option<bool>,
}

impl Trouble {
    pub(crate) fn of_service(cure: Cure, wait: Option<Duration>) -> Self {
        Self {
            cure: Some(cure),
            wait,
            is_up: None,
        }
    }
}

impl Failure {
    /// Spends one of the task's attempts. The task is retried after a delay while it has attempts left.
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            disposition: Disposition::Attempt,
        }
    }

    /// Fails the task at once, because another attempt would end the same way.
    pub fn permanent(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            disposition: Disposition::Task,
        }
    }

    /// For a problem of this worker's, such as a bad key or an outage. The task is released with no
    /// attempt spent, and the worker pauses. If the task does this again while others complete, only
    /// that task waits.
    pub fn not_now(message: impl Into<String>) -> Self {
        Self::trouble(message, Trouble::default())
    }

    pub(crate) fn trouble(message: impl Into<String>, trouble: Trouble) -> Self {
        Self {
            message: message.into(),
            disposition: Disposition::Worker(trouble),
        }
    }

    pub(crate) fn interrupted(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            disposition: Disposition::Interrupted,
        }
    }

    /// For an attempt that can get no more money. If that is only for now, no attempt is spent.
    pub(super) fn short_of(shortfall: Shortfall) -> Self {
        match shortfall {
            Shortfall::Spent(_) => Self::over_budget(),
            Shortfall::Reserved(why) | Shortfall::DayOver(why) => Self::rest(why, None),
        }
    }

    /// The claim's charge is used up, and can't grow. The task fails if its own budget is spent
    /// too, and otherwise resumes from its checkpoint later.
    pub(crate) fn over_budget() -> Self {
        Self {
            message: "its charge is used up".to_owned(),
            disposition: Disposition::Budget,
        }
    }

    /// The task waits for a person, with no attempt spent, and goes on from its checkpoint.
    pub(crate) fn question(question: impl Into<String>) -> Self {
        Self {
            message: question.into(),
            disposition: Disposition::Person,
        }
    }

    /// The task waits for `subtasks`, with no attempt spent, and goes on from its checkpoint.
    pub(crate) fn suspension(attempt: &Attempt, subtasks: Vec<String>) -> Self {
        attempt.await_subtasks(subtasks);
        Self {
            message: "it waits for its subtasks".to_owned(),
            disposition: Disposition::Subtasks,
        }
    }

    /// The task is released with no attempt spent, and the worker doesn't pause.
    pub(crate) fn rest(reason: impl Into<String>, until: Option<Timestamp>) -> Self {
        Self {
            message: reason.into(),
            disposition: Disposition::Rest(until),
        }
    }

    /// For a failed read of the queue: a broken clone is no fault of the task.
    pub(crate) fn reading(error: crate::queue::Error) -> Self {
        match error.kind() {
            crate::queue::ErrorKind::Invalid => Self::permanent(error.to_string()),
            _ => Self::not_now(error.to_string()),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::new(error.to_string())
    }
}
