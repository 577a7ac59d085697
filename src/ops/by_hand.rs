//! Claims and finishes a task for a person or a script. Nothing renews such a claim.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::Snapshot;
use crate::attempt;
use crate::executor::handover;
use crate::executor::program::{Delivery, Returned};
use crate::format::finished::{Product, Verdict};
use crate::format::ids::{Instance, Token};
use crate::format::path::QueuePath;
use crate::format::registry;
use crate::format::secrets::Secrets;
use crate::format::task::Task;
use crate::queue::{Error, Queue};
use crate::rules::Operation;
use crate::rules::lifecycle::finish;
use crate::worker::by_hand;

pub(crate) struct Claim {
    /// The task's id or file. By default, the best ready one.
    pub(crate) name: Option<String>,
    pub(crate) agent: String,
    /// The types to take. By default, the agent's own.
    pub(crate) can: Vec<String>,
    pub(crate) group: Option<String>,
    /// After how long others may take the task over. By default, never.
    pub(crate) lease: Option<Duration>,
}

/// Identifies a claimed attempt by its token.
pub(crate) struct Claimed {
    pub(crate) token: String,
    /// The task's id or file. By default, the one that has the token.
    pub(crate) name: Option<String>,
}

/// A result, with the path and the content of each output file.
pub(crate) struct Answer {
    pub(crate) result: String,
    pub(crate) outputs: Vec<(String, Vec<u8>)>,
}

/// A program's result that its worker never saved.
pub(crate) struct Orphan {
    /// The `result` line of the executor protocol.
    pub(crate) line: Vec<u8>,
    /// The attempt's folder, which holds the outputs.
    pub(crate) folder: PathBuf,
    /// Those among the program's variables.
    pub(crate) secrets: Secrets,
}

/// `None` if no task is ready.
pub(crate) async fn claim(
    queue: &Queue,
    claim: Claim,
) -> Result<Option<(Arc<Task>, Token)>, Error> {
    let snapshot = queue.snapshot();
    // An agent that claims a task by name needn't be registered, and may then take any type.
    let is_guest = claim.name.is_some()
        && claim.can.is_empty()
        && snapshot.registry().get(&claim.agent).is_none();
    let can = if is_guest {
        vec![registry::ANY.to_owned()]
    } else {
        registry::capabilities(&claim.can)
    };
    let mut claimant = by_hand::claimant(&snapshot, &claim.agent, &can)?;
    claimant.group = claim.group;
    let claimed = by_hand::claim(
        queue,
        claimant,
        Instance(queue.random_id()),
        claim.lease,
        claim.name,
    );
    let Some((task, token)) = claimed.await? else {
        return Ok(None);
    };
    Ok(Some((
        super::read::shown(queue, &queue.snapshot(), task).await,
        token,
    )))
}

/// Completes the claimed task with `answer`, and returns the updated task.
pub(crate) async fn complete(
    queue: &Queue,
    claimed: Claimed,
    answer: Answer,
) -> Result<Arc<Task>, Error> {
    let snapshot = queue.snapshot();
    let (task, token) = claimed.find(&snapshot)?;
    by_hand::check_completable(&task)?;
    let product = answer.into_product(&task, &snapshot, &secrets(queue));
    let product = product.map_err(|why| unusable(&task, &token, &why))?;
    end(queue, task, token, Verdict::Completed(product)).await
}

/// [`complete`] for a program whose worker died before it had saved the program's result.
pub(crate) async fn rescue(
    queue: &Queue,
    claimed: Claimed,
    orphan: Orphan,
) -> Result<Arc<Task>, Error> {
    let snapshot = queue.snapshot();
    let (task, token) = claimed.find(&snapshot)?;
    by_hand::check_completable(&task)?;
    let mut secrets = secrets(queue);
    secrets.extend(&orphan.secrets);
    let product = Returned::parse(&orphan.line).and_then(|returned| {
        let Delivery {
            result,
            is_json,
            outputs,
        } = returned.gather(&task, &orphan.folder)?;
        let files = outputs.iter().map(|(path, bytes)| (&**path, &**bytes));
        handover::refuse_words(&secrets, result.as_bytes(), files)?;
        let mut product = Answer { result, outputs }.into_product(&task, &snapshot, &secrets)?;
        product.is_json |= is_json;
        Ok(product)
    });
    let product = product.map_err(|why| unusable(&task, &token, &why))?;
    end(queue, task, token, Verdict::Completed(product)).await
}

/// Fails the attempt. If `retry` is false, the task fails even if it has attempts left.
pub(crate) async fn fail(
    queue: &Queue,
    claimed: Claimed,
    error: &str,
    retry: bool,
) -> Result<Arc<Task>, Error> {
    let (task, token) = claimed.find(&queue.snapshot())?;
    let error = secrets(queue).scrub(error);
    end(queue, task, token, Verdict::Failed { error, retry }).await
}

impl Claimed {
    fn find(&self, snapshot: &Snapshot) -> Result<(Arc<Task>, Token), Error> {
        let token = Token(self.token.trim().to_owned());
        Ok((
            finish::claimed_task(snapshot, self.name.as_deref(), &token)?,
            token,
        ))
    }
}

impl Answer {
    /// Checks the answer against what `task` asks for, and removes `secrets` from the result and the files.
    pub(super) fn into_product(
        self,
        task: &Task,
        snapshot: &Snapshot,
        secrets: &Secrets,
    ) -> Result<Product, String> {
        let mut product = Product {
            result: secrets.scrub(&self.result),
            ..Product::default()
        };
        for (path, content) in self.outputs {
            let path = QueuePath::parse_output(&path)?;
            if product.outputs.contains_key(&path) {
                return Err(format!("{path} is given twice"));
            }
            let content = secrets.scrub_bytes(&content).into_owned();
            attempt::stage_output(&mut product.outputs, snapshot, path, content)?;
        }
        finish::check_product(task, &mut product).map(|()| product)
    }
}

/// The error for a rejected answer. The message says whether the claim still stands for another try.
pub(super) fn unusable(task: &Task, token: &Token, why: &str) -> Error {
    Error::invalid(match task.is_held_by(token) {
        true => format!("{why}; the claim still stands, so mend that and complete the task again"),
        false => format!(
            "{why}; that attempt has ended, and {} is {}",
            task.id, task.state
        ),
    })
}

async fn end(
    queue: &Queue,
    task: Arc<Task>,
    token: Token,
    verdict: Verdict,
) -> Result<Arc<Task>, Error> {
    let finished = by_hand::finished(queue, &task, token, verdict).await?;
    let outcome = queue.submit(Operation::Finish(Arc::new(finished))).await;
    let outcome = outcome.map_err(|error| {
        Error::new(
            error.kind(),
            format!("{} was not finished: {error}", task.id),
        )
    })?;
    Ok(by_hand::ended(&task.id, outcome)?.unwrap_or(task))
}

fn secrets(queue: &Queue) -> Secrets {
    queue
        .git()
        .map(|store| store.remote.secrets())
        .unwrap_or_default()
}
