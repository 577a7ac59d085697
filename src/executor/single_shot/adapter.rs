//! The model as an [`Executor`]: reads the brief from the queue, and stages what the model wrote.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Produced, Trouble, answer};
use crate::attempt::{Attempt, Blame, Executor, Failure};
use crate::executor::brief::{self};
use crate::executor::meter::Metered;
use crate::executor::workspace::{Bench, Hands};
use crate::format::path::{self};

pub(crate) struct ModelExecutor(pub(crate) Arc<Metered>);

impl Executor for ModelExecutor {
    async fn execute(&self, attempt: &Attempt) -> Result<String, Failure> {
        let produced = self.produce(attempt).await?;
        for (path, content) in produced.files {
            attempt.write(&path, content)?;
        }
        Ok(produced.result)
    }
}

/// For a task with a `check`, which looks at the files on a desk.
#[async_trait]
impl Hands for ModelExecutor {
    async fn work(&self, attempt: &Attempt, bench: &Bench) -> Result<String, Failure> {
        let produced = self.produce(attempt).await?;
        let write = || {
            let desk = bench.desk.files()?;
            produced.files.iter().try_for_each(|(file, content)| {
                path::folders(file).try_for_each(|folder| desk.create_dir_all(folder))?;
                desk.write(file, content)
            })
        };
        write()
            .map_err(|error| Failure::new(format!("can't put the outputs on the desk: {error}")))?;
        Ok(produced.result)
    }

    fn is_local(&self) -> bool {
        true
    }
}

impl ModelExecutor {
    async fn produce(&self, attempt: &Attempt) -> Result<Produced, Failure> {
        let brief = brief::of(attempt).await?;
        let answered = tokio::select! {
            biased;
            answered = answer(&self.0.model, &brief, Some((&self.0, attempt))) => answered,
            () = attempt.cancelled() => return Err(Failure::new("the model was stopped")),
        };
        answered.map_err(|trouble| match trouble {
            Trouble::Task(error) => Failure::new(error),
            Trouble::Worker {
                reason,
                retry_after,
            } => Failure {
                message: reason,
                blame: Blame::Worker(retry_after),
            },
            Trouble::OverBudget => Failure::over_budget(),
        })
    }
}
