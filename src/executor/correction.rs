//! Asks a model, checks its reply, and asks again with what was wrong.
//!
//! The agent loop has its own corrections, because it must count them in its checkpoint.

use crate::attempt::{Attempt, Failure};
use crate::format::prompt::render;
use crate::format::transcript::{Entry, Kind};
use crate::llm::{Role, Turn};

/// How many times the model is asked for one reply.
const MOST_ASKS: u32 = 3;
const CORRECTION: &str = include_str!("prompts/correction.md");

/// A reply that was sent back.
#[derive(Clone, Default)]
pub(crate) struct Rejected {
    pub(crate) reply: String,
    pub(crate) problem: String,
}

pub(crate) enum CallError<E = Failure> {
    /// The model gave no acceptable reply, for this reason. Asking again may help.
    Reply(String),
    /// Anything else, such as an outage or a spent budget.
    Other(E),
}

impl<E> From<E> for CallError<E> {
    fn from(error: E) -> Self {
        Self::Other(error)
    }
}

/// Calls `ask` until `accept` takes its reply. From the second call on, `ask` is given the last rejected
/// reply. `what` names the reply in messages, as in "a plan". If `transcript` is given, each rejection is
/// noted in that attempt's transcript.
pub(crate) async fn until_accepted<T, E, F>(
    what: &str,
    transcript: Option<&Attempt>,
    mut ask: impl FnMut(Option<Rejected>) -> F,
    accept: impl Fn(&str) -> Result<T, String>,
) -> Result<T, CallError<E>>
where
    F: Future<Output = Result<String, CallError<E>>>,
{
    let (mut rejected, mut problem) = (None, String::new());
    for _ in 0..MOST_ASKS {
        let reply = match ask(rejected.clone()).await {
            Ok(reply) => reply,
            Err(CallError::Reply(why)) => {
                problem = why;
                continue;
            }
            Err(other) => return Err(other),
        };
        problem = match accept(&reply) {
            Ok(accepted) => return Ok(accepted),
            Err(problem) => problem,
        };
        if let Some(attempt) = transcript {
            attempt.note(Entry::new(
                Kind::Note,
                format!("{what} was sent back: {problem}"),
            ));
        }
        rejected = Some(Rejected {
            reply,
            problem: problem.clone(),
        });
    }
    Err(CallError::Reply(format!(
        "the model was asked {MOST_ASKS} times for {what}, and {problem}"
    )))
}

/// The turns that show a model its last reply and what was wrong with it. A tiny model copies any mistake
/// that it is shown, so it gets no such turns and simply tries again.
pub(crate) fn turns(rejected: Option<Rejected>, is_tiny: bool) -> Vec<Turn> {
    match rejected.filter(|_| !is_tiny) {
        Some(Rejected { reply, problem }) => vec![
            Turn {
                role: Role::Assistant,
                text: reply,
            },
            Turn {
                role: Role::User,
                text: render(CORRECTION, &[("problem", &problem)]),
            },
        ],
        None => Vec::new(),
    }
}
