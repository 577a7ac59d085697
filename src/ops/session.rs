//! Claims and finishes tasks for a model that works outside this process. Its claims are renewed
//! for as long as the session is open.

use std::sync::Arc;
use std::time::Duration;

use super::Snapshot;
use super::by_hand::{Answer, unusable};
use crate::format::finished::Verdict;
use crate::format::ids::Token;
use crate::format::path::QueuePath;
use crate::format::secrets::Secrets;
use crate::format::task::Task;
use crate::format::{registry, text};
use crate::queue::{Error, Queue};
use crate::rules::features::memory::preferences;
use crate::rules::lifecycle::finish;
use crate::rules::lifecycle::readiness::Claimant;
use crate::worker::by_hand;
use crate::worker::claim_session::ClaimSession;

pub(crate) use crate::worker::claim_session::{Delivered, Held, check_lease};

/// The operator's settings for a session. No request can widen them.
pub(crate) struct Settings {
    pub(crate) agent: String,
    pub(crate) can: Vec<String>,
    pub(crate) lease: Duration,
}

pub(crate) struct Session {
    queue: Queue,
    claims: Arc<ClaimSession>,
    pub(crate) agent: String,
    can: Vec<String>,
}

/// Which task to claim. With no field set, the best ready task.
pub(crate) struct Claim<'a> {
    /// The task's id or file.
    pub(crate) name: Option<&'a str>,
    pub(crate) kind: Option<&'a str>,
    pub(crate) group: Option<&'a str>,
}

pub(crate) enum Claimed {
    New(Held),
    /// The session already held the task. A model claims again after it has lost a reply or its context.
    Again(Held),
    /// No task of these types is ready.
    Nothing {
        types: Vec<String>,
    },
}

impl Session {
    pub(crate) async fn open(queue: &Queue, settings: Settings) -> Result<Self, Error> {
        let Settings { agent, can, lease } = settings;
        let agent = claimant(&queue.snapshot(), &agent, &can)?.agent;
        Ok(Self {
            claims: ClaimSession::open(queue, &agent, lease).await?,
            queue: queue.clone(),
            agent,
            can,
        })
    }

    /// Pushes the results that were reported, and releases the remaining claims.
    pub(crate) async fn close(&self) -> Result<(), Error> {
        self.claims.close().await
    }

    pub(crate) fn secrets(&self) -> &Secrets {
        &self.claims.secrets
    }

    pub(crate) async fn claim(&self, claim: Claim<'_>) -> Result<Claimed, Error> {
        let snapshot = self.queue.refresh().await?;
        if let Some(held) = claim
            .name
            .and_then(|name| self.claims.holding(&snapshot, name))
        {
            return Ok(Claimed::Again(held));
        }
        let claimant = self.narrowed(&snapshot, &claim)?;
        let types = claimant.types();
        let held = self
            .claims
            .claim(claimant, claim.name.map(str::to_owned))
            .await?;
        Ok(held.map_or(Claimed::Nothing { types }, Claimed::New))
    }

    /// Releases a claim whose reply never reached the model.
    pub(crate) fn disown(&self, token: &Token) {
        self.claims.disown(token);
    }

    pub(crate) async fn complete(&self, token: &str, answer: Answer) -> Result<Delivered, Error> {
        let held = self.claimed(token).await?;
        by_hand::check_completable(&held.task)?;
        let product = check_declared(&held.task, &answer)
            .and_then(|()| answer.into_product(&held.task, &held.snapshot, self.secrets()))
            .map_err(|why| unusable(&held.task, &held.token, &why))?;
        self.end(held, Verdict::Completed(product)).await
    }

    /// Fails the attempt. If `retry` is false, the task fails even if it has attempts left.
    pub(crate) async fn fail(
        &self,
        token: &str,
        error: &str,
        retry: bool,
    ) -> Result<Delivered, Error> {
        let error = self.secrets().scrub(error);
        self.end(self.claimed(token).await?, Verdict::Failed { error, retry })
            .await
    }

    /// Gives a task back with no attempt spent.
    pub(crate) async fn release(&self, token: &str) -> Result<Delivered, Error> {
        let verdict = Verdict::Released {
            reason: "its agent gave it back".to_owned(),
            interrupted: false,
        };
        self.end(self.claimed(token).await?, verdict).await
    }

    /// The agent's role description, system prompt and learnt preferences. Empty if it has none of them.
    pub(crate) fn persona(&self, snapshot: &Snapshot) -> String {
        let role = snapshot.team.role(&self.agent).into_iter();
        let said = role.flat_map(|role| role.role.iter().chain(&role.system_prompt));
        let learnt = preferences::for_prompt(snapshot, &self.agent, self.queue.clock().calendar());
        let all = Vec::from_iter(said.chain([&learnt]).map(|part| part.trim())).join("\n\n");
        all.trim().to_owned()
    }

    /// The session's agent as a claimant, restricted to the type and group that `claim` asks for.
    fn narrowed(&self, snapshot: &Snapshot, claim: &Claim<'_>) -> Result<Claimant, Error> {
        let agent = &self.agent;
        if snapshot.team.is_away(agent) {
            let why = format!("{agent} takes no tasks: its role is inactive, or can't be read");
            return Err(Error::invalid(why));
        }
        let mut claimant = claimant(snapshot, agent, &self.can)?;
        claimant.group = claim.group.map(str::to_owned);
        if let Some(kind) = claim.kind.map(str::to_lowercase) {
            let can = &claimant.capabilities;
            if !can.iter().any(|can| *can == kind || can == registry::ANY) {
                let (kind, can) = (text::head(&kind, 80), can.join(", "));
                let why = format!("{agent} doesn't take the type {kind}, only [{can}]");
                return Err(Error::invalid(why));
            }
            claimant.capabilities = vec![kind];
        }
        Ok(claimant)
    }

    /// Finds the claim that `token` names. A claim that this process holds is found without a fetch.
    async fn claimed(&self, token: &str) -> Result<Held, Error> {
        let token = Token(token.trim().to_owned());
        if let Some(held) = self.claims.held(&token) {
            return Ok(held);
        }
        let snapshot = self.queue.refresh().await?;
        let task = finish::claimed_task(&snapshot, None, &token).map_err(|why| {
            Error::invalid(format!(
                "{why}; if the task is pending, claim_task with its `id` gives a new token"
            ))
        })?;
        // Anyone can read a token in its task's file, so check that the claim is this agent's.
        let owner = owner_of(&task, &token).unwrap_or("another agent");
        if !registry::same_agent(owner, &self.agent) {
            let (id, agent) = (&task.id, &self.agent);
            let why = format!("that is {owner}'s claim on {id}, and you are {agent}");
            return Err(Error::invalid(why));
        }
        Ok(Held {
            token,
            task,
            snapshot,
        })
    }

    async fn end(&self, held: Held, verdict: Verdict) -> Result<Delivered, Error> {
        let Held { token, task, .. } = held;
        let finished = by_hand::finished(&self.queue, &task, token, verdict).await?;
        Ok(match self.claims.report(finished).await? {
            Delivered::Pushed(None) => {
                Delivered::Pushed(self.queue.snapshot().task(&task.file).cloned())
            }
            delivered => delivered,
        })
    }
}

/// The claimant for `agent`. If the queue doesn't know the agent and `can` is empty, it takes any type.
fn claimant(snapshot: &Snapshot, agent: &str, can: &[String]) -> Result<Claimant, Error> {
    let is_known =
        snapshot.team.name(agent).is_some() || snapshot.registry().get(agent.trim()).is_some();
    match can {
        [] if !is_known => by_hand::claimant(snapshot, agent, &[registry::ANY.to_owned()]),
        can => by_hand::claimant(snapshot, agent, can),
    }
}

/// A model may write only the files that its task declares.
fn check_declared(task: &Task, answer: &Answer) -> Result<(), String> {
    for (path, _) in &answer.outputs {
        let path = QueuePath::parse_output(path)?;
        if !task.outputs.contains(&path) {
            let declared = Vec::from_iter(task.outputs.iter().map(QueuePath::as_str));
            let declared = text::abridge(&declared.join(", "), 500);
            return Err(format!("{path} isn't among its `outputs` [{declared}]"));
        }
    }
    Ok(())
}

fn owner_of<'a>(task: &'a Task, token: &Token) -> Option<&'a str> {
    let mut attempts = task.attempts.iter();
    match attempts.find(|attempt| attempt.token.as_ref() == Some(token)) {
        Some(attempt) => attempt.agent.as_deref(),
        None => task.assigned_to.as_deref(),
    }
}
