//! What an attempt produced: the record that waits in the outbox until it is pushed.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::checkpoint::{Checkpoint, Effect};
use super::code::Work;
use super::document::Document;
use super::ids::Token;
use super::path::QueuePath;
use super::task::Task;
use super::tree::BlobId;
use super::usage::{Billing, Usage};

/// The end of one attempt. This is a stored format: fields may be added, with defaults.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Finished {
    pub(crate) token: Token,
    /// The task's file.
    pub(crate) file: String,
    pub(crate) id: String,
    pub(crate) agent: String,
    /// The task's `spec` when the attempt began.
    pub(crate) spec: String,
    #[serde(default)]
    pub(crate) usage: Usage,
    /// Whether the attempt used more than `usage`, by an unknown amount.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) usage_unknown: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) model: Option<String>,
    #[serde(default, skip_serializing_if = "Billing::is_usual")]
    pub(crate) billing: Billing,
    pub(crate) run_seconds: Option<f64>,
    /// For a completed attempt, this holds only the transcript.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) checkpoint: Option<Checkpoint>,
    /// When the task was claimed: its number of attempts, and the token of the claim that saved its
    /// checkpoint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) began_from: Option<(usize, Option<Token>)>,
    /// All the attempt's effects, including those that have already landed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) acts: Vec<Effect>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) work: Option<Work>,
    #[serde(flatten)]
    pub(crate) verdict: Verdict,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub(crate) enum Verdict {
    Completed(Product),
    Failed {
        error: String,
        /// Whether another attempt could go better.
        retry: bool,
    },
    TimedOut {
        error: String,
    },
    /// What ran the task died, while its worker lived to say so.
    Interrupted {
        error: String,
    },
    /// Given back with no attempt spent.
    Released {
        reason: String,
        /// Whether the attempt was cut short without anyone asking. That fails a task that has no retries.
        interrupted: bool,
    },
    /// The attempt used up its charge. That ends the task only if the task's own budget is spent too.
    OverBudget,
    /// Given up until a person answers, with no attempt spent.
    Waiting {
        question: String,
    },
    /// Given up until these subtasks have ended, with no attempt spent.
    Suspended {
        subtasks: Vec<String>,
    },
    /// Given up with no attempt spent: for a rest, or because its agent's shift is over.
    Resting {
        reason: String,
        until: Option<jiff::Timestamp>,
    },
}

impl Verdict {
    /// Whether the task is given up with no attempt spent, to go on from its checkpoint.
    pub(crate) fn is_pause(&self) -> bool {
        !matches!(
            self,
            Self::Completed(_)
                | Self::Failed { .. }
                | Self::TimedOut { .. }
                | Self::Interrupted { .. }
        )
    }
}

/// Everything that lands with a completion.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Product {
    pub(crate) result: String,
    /// Whether `result` is JSON that fits the task's schema, not text.
    #[serde(default)]
    pub(crate) is_json: bool,
    #[serde(default)]
    pub(crate) outputs: BTreeMap<QueuePath, Output>,
    /// Follow-up tasks, each as the text of its file.
    #[serde(default)]
    pub(crate) follow_ups: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Output {
    /// Stored beside the record, as a file.
    #[serde(skip)]
    pub(crate) bytes: Arc<[u8]>,
    /// The blob at this path when the attempt began. Any other content there is someone else's work.
    pub(crate) replaces: Option<BlobId>,
}

impl Product {
    pub(crate) fn result_json(&self) -> Box<RawValue> {
        let json = self
            .is_json
            .then(|| RawValue::from_string(self.result.clone()).ok())
            .flatten();
        json.unwrap_or_else(|| super::document::raw(&self.result))
    }

    pub(crate) fn follow_up_documents(&self) -> Result<Vec<Document>, serde_json::Error> {
        self.follow_ups
            .iter()
            .map(|text| serde_json::from_str(text))
            .collect()
    }
}

impl Finished {
    /// The end of an attempt at `task` that used nothing and left nothing.
    pub(crate) fn new(token: Token, task: &Task, agent: &str, verdict: Verdict) -> Self {
        Self {
            token,
            file: task.file.clone(),
            id: task.id.clone(),
            agent: agent.to_owned(),
            spec: task.spec.clone(),
            usage: Usage::default(),
            usage_unknown: false,
            model: None,
            billing: Billing::Billed,
            run_seconds: None,
            checkpoint: None,
            began_from: None,
            acts: Vec::new(),
            work: None,
            verdict,
        }
    }

    /// The same attempt, as a failure that trying again would only repeat.
    pub(crate) fn failed_for_good(&self, error: String) -> Self {
        Self {
            checkpoint: None,
            acts: Vec::new(),
            verdict: Verdict::Failed {
                error,
                retry: false,
            },
            ..self.clone()
        }
    }

    /// The same attempt without its checkpoint, for a remote that refuses the checkpoint. Unless
    /// the attempt completed, its turns will be paid for again, which spends an attempt, and its
    /// effects other than `Reopen` are dropped.
    pub(crate) fn without_checkpoint(&self) -> Self {
        let mut bare = Self {
            checkpoint: None,
            ..self.clone()
        };
        if self.product().is_none() {
            bare.acts.retain(|act| matches!(act, Effect::Reopen { .. }));
        }
        if self.verdict.is_pause() {
            bare.verdict = Verdict::Failed {
                error: "the remote refused its checkpoint; the worker's log has the reason"
                    .to_owned(),
                retry: true,
            };
        }
        bare
    }

    pub(crate) fn product(&self) -> Option<&Product> {
        match &self.verdict {
            Verdict::Completed(product) => Some(product),
            _ => None,
        }
    }
}
