//! Builds an agent from an idea, one step in each attempt, so that every step is a commit.

mod asking;
mod completions;
mod deliver;
pub(crate) mod record;

pub(crate) mod rules;
mod steps;
mod trial;

use crate::attempt::{Attempt, Failure};
use crate::executor::correction::CallError;
use crate::executor::router::{Engine, Routes};
use crate::format::checkpoint::Checkpoint;
use crate::format::transcript::{Entry, Kind};
use crate::format::{document, text};
use asking::Asker;
use record::{Limits, RECORD, Record};
use rules::NextStep;
use trial::Lab;

pub(crate) async fn run(routes: &Routes, attempt: &Attempt) -> Result<String, Failure> {
    let task = attempt.task();
    if task.check.is_some() || task.code.is_some() || !task.outputs.is_empty() {
        return Err(Failure::permanent(
            "the architect's task takes no `check`, `code` or `outputs`",
        ));
    }
    let limits = Limits::parse(task.field(record::LIMITS)).map_err(Failure::permanent)?;
    let model = routes.engines.for_attempt(attempt).and_then(Engine::model);
    let model = model
        .ok_or_else(|| Failure::not_now("worker.toml no longer gives the architect a model"))?;
    let saved = attempt.saved().await.map_err(Failure::reading)?;
    let record = saved
        .get(RECORD)
        .map_or(Ok(Record::default()), Record::parse);
    let mut work = Work {
        asker: Asker { attempt, model },
        lab: Lab::new(&routes.workspace_config.computers),
        record: record.map_err(Failure::permanent)?,
        turn: saved.turn,
        limits,
    };
    tokio::select! {
        biased;
        ended = work.advance() => ended,
        () = attempt.cancelled() => Err(Failure::new("the architect was stopped")),
    }
}

struct Work<'a> {
    asker: Asker<'a>,
    lab: Lab,
    record: Record,
    turn: u32,
    limits: Limits,
}

impl Work<'_> {
    async fn advance(&mut self) -> Result<String, Failure> {
        let attempt = self.asker.attempt;
        if let Some(said) = attempt.answer() {
            attempt.note(Entry::new(Kind::Note, format!("the person said: {said}")));
            rules::hear(&mut self.record, said);
            self.save()?;
        }
        let mut done = None;
        loop {
            let step = rules::next(&self.record, self.limits);
            match (&step, done) {
                (NextStep::Deliver, _) => return deliver::deliver(attempt, &self.record),
                (NextStep::Ask(gate), _) => {
                    let question = rules::open(&mut self.record, *gate, self.limits);
                    self.save()?;
                    return Err(Failure::question(question));
                }
                (NextStep::Stop(what), _) => {
                    return Err(self.stop(&format!("it reached the limit on {what}")));
                }
                (_, Some(done)) => return Err(Failure::rest(done, None)),
                // Check the sandbox first, so that nothing is paid for on a machine that can't run the code.
                (_, None) => self.lab.probe().await?,
            }
            done = Some(match self.take(&step).await {
                Ok(done) => done,
                Err(CallError::Reply(why)) => return Err(self.stop(&why)),
                Err(CallError::Other(failure)) => return Err(failure),
            });
            self.save()?;
        }
    }

    /// Saves the record under a new turn number, which marks a person's answer as consumed.
    fn save(&mut self) -> Result<(), Failure> {
        self.turn += 1;
        let mut checkpoint = Checkpoint {
            turn: self.turn,
            ..Checkpoint::default()
        };
        checkpoint.set(RECORD, document::file_bytes(&self.record));
        (self.asker.attempt.save(checkpoint)).map_err(Failure::permanent)
    }

    fn stop(&self, because: &str) -> Failure {
        Failure::permanent(rules::obituary(
            &self.record,
            &text::abridge(because, 1_000),
        ))
    }
}
