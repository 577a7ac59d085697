//! Calls to the model, within the attempt's budget, and replies that must fit a schema.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::attempt::Attempt;
use crate::executor::meter::Metered;
use crate::executor::model::check::Check;
use crate::executor::model::prompt;
use crate::executor::{Blame, Failure};
use crate::llm::{self, Patience, Request, Role, Shape, Turn};
use crate::model::transcript::{Entry, Kind};

const MOST_ASKS: u32 = 3;

#[derive(Clone, Copy)]
pub(super) struct Asker<'a> {
    pub(super) attempt: &'a Attempt,
    pub(super) model: &'a Metered,
}

pub(super) enum Setback {
    /// The model has no reply that will do, and why.
    Reply(String),
    /// The worker's or the budget's, which the task outlasts.
    Other(Failure),
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        Self::Other(failure)
    }
}

pub(super) fn turn(role: Role, text: impl Into<String>) -> Turn {
    Turn {
        role,
        text: text.into(),
    }
}

impl Asker<'_> {
    pub(super) async fn complete(
        &self,
        turns: Vec<Turn>,
        shape: Shape,
        temperature: Option<f64>,
    ) -> Result<String, Setback> {
        let Self { attempt, model } = *self;
        if attempt.allowance().is_spent() {
            return Err(Failure::over_budget().into());
        }
        let has_paid = attempt.used() != Default::default();
        let request = Request {
            turns,
            shape,
            patience: if has_paid {
                Patience::Insistent
            } else {
                Patience::Usual
            },
            temperature,
        };
        let replied = model.complete(attempt, &request).await;
        replied.map_err(|failure| match failure {
            llm::Failure::Overflow(why) | llm::Failure::Task(why) => Setback::Reply(why),
            // A pause spends no attempt, so a step whose second call always fails would be billed for ever.
            llm::Failure::Worker { reason, .. } if has_paid => Failure::new(reason).into(),
            llm::Failure::Worker {
                reason,
                retry_after,
            } => Setback::Other(Failure {
                message: reason,
                blame: Blame::Worker(retry_after),
            }),
        })
    }

    /// A reply that fits `schema` and that `vet` takes. `what` names it for people.
    pub(super) async fn structured<T: DeserializeOwned>(
        &self,
        what: &str,
        (asked, schema): (String, &Value),
        vet: impl Fn(&T) -> Result<(), String>,
    ) -> Result<T, Setback> {
        let fits = Check::schema(schema).map_err(Failure::permanent)?;
        let asked = format!(
            "{asked}\n\nReply with one JSON object and nothing else. It must fit this JSON Schema:\n{schema}"
        );
        let (mut turns, mut problem) = (vec![turn(Role::User, asked)], String::new());
        for _ in 0..MOST_ASKS {
            let shape = Shape::Json(Some(schema.clone()));
            let reply = match self.complete(turns.clone(), shape, None).await {
                Ok(reply) => reply,
                Err(Setback::Reply(why)) => {
                    problem = why;
                    continue;
                }
                Err(other) => return Err(other),
            };
            self.attempt.note(Entry::new(Kind::Said, &reply));
            let read = |json: String| serde_json::from_str(&json).map_err(|it| it.to_string());
            match fits.accept(&reply).and_then(read) {
                Ok(value) => match vet(&value) {
                    Ok(()) => return Ok(value),
                    Err(why) => problem = why,
                },
                Err(why) => problem = why,
            }
            let note = format!("{what} was sent back: {problem}");
            self.attempt.note(Entry::new(Kind::Note, note));
            turns.truncate(1);
            // A tiny model copies its mistake when it is shown it, so it just gets another go.
            if !self.model.model.is_embedded() {
                let correction = turn(Role::User, prompt::correction(&problem));
                turns.extend([turn(Role::Assistant, reply), correction]);
            }
        }
        Err(Setback::Reply(format!(
            "the model was asked {MOST_ASKS} times for {what}, and {problem}"
        )))
    }
}
