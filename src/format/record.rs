//! What workers record in a task: its state, the claim, attempts and usage.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::code::Work;
use super::gate::Gate;
use super::ids::{Instance, Token};
use super::usage::Usage;

/// Where a task is in its life. "Ready" and "blocked" are derived from `Pending`, never stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum State {
    /// Not started, or to be tried again.
    Pending,
    /// Held by a worker or a person.
    Assigned,
    /// Waiting for a person or a reviewer.
    Waiting,
    /// Waiting for subtasks or a time.
    Suspended,
    /// Finished with a result.
    Completed,
    /// Out of attempts.
    Failed,
    /// Stopped by a person.
    Cancelled,
    /// Not run, because its condition was false or all its dependencies were skipped.
    Skipped,
}

impl State {
    pub(crate) const ALL: [Self; 8] = [
        Self::Pending,
        Self::Assigned,
        Self::Waiting,
        Self::Suspended,
        Self::Completed,
        Self::Failed,
        Self::Cancelled,
        Self::Skipped,
    ];

    pub(crate) const FINISHED: [Self; 4] = [
        Self::Completed,
        Self::Failed,
        Self::Cancelled,
        Self::Skipped,
    ];

    /// Whether the task has ended, however it ended.
    pub fn is_finished(self) -> bool {
        Self::FINISHED.contains(&self)
    }

    /// Whether the task has ended as it should.
    pub(crate) fn is_success(self) -> bool {
        matches!(self, Self::Completed | Self::Skipped)
    }

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Assigned => "assigned",
            Self::Waiting => "waiting",
            Self::Suspended => "suspended",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::Skipped => "skipped",
        }
    }

    pub(crate) fn parse(word: &str) -> Result<Self, String> {
        match word.trim().to_lowercase().as_str() {
            "running" => Ok(Self::Assigned),
            "done" => Ok(Self::Completed),
            "waiting_human" => Ok(Self::Waiting),
            "canceled" => Ok(Self::Cancelled),
            word => Self::ALL
                .into_iter()
                .find(|state| state.as_str() == word)
                .ok_or_else(|| {
                    format!("expected one of {}", Self::ALL.map(Self::as_str).join(", "))
                }),
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// Who owns an assigned task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub(crate) token: Token,
    pub(crate) instance: Instance,
    /// Absent from a claim that never expires.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) lease_seconds: Option<serde_json::Number>,
    /// Another tool that assigns a task to itself leaves the old claim in the file. A claim whose
    /// agent differs from `assigned_to` is void.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) agent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) started_at: Option<String>,
    /// The newest format that the holder reads. Holders that read only version 1 don't say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) format_version: Option<u32>,
    /// Whether the instance runs nothing beside this task, which may be what keeps killing workers.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) alone: bool,
    /// The model or coding agent that runs the task. Workers that name the same model share its rate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) model: Option<String>,
    /// That model's name in its worker's `fallback`, if the task's first choice was down.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) fallback: Option<String>,
}

impl Claim {
    pub(crate) fn set_lease(&mut self, lease: Duration) {
        self.lease_seconds = match lease.subsec_nanos() {
            0 => Some(lease.as_secs().into()),
            _ => serde_json::Number::from_f64(lease.as_secs_f64()),
        };
    }

    pub(crate) fn lease(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.lease_seconds.as_ref()?.as_f64()?).ok()
    }
}

/// How an attempt ended. An attempt that was released without being spent leaves no record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ending {
    Completed,
    Failed,
    TimedOut,
    /// Its worker stayed silent for a whole lease.
    Expired,
    /// Its worker died, and a restart on the same machine saw that.
    Interrupted,
    /// Written by a later version or by hand.
    #[serde(other)]
    Other,
}

impl Ending {
    pub(crate) fn is_spent(self) -> bool {
        !matches!(self, Self::Completed | Self::Other)
    }

    /// Whether the attempt may in fact have finished, so that its result can still come in.
    pub(crate) fn is_takeover(self) -> bool {
        matches!(self, Self::Expired | Self::Interrupted)
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::TimedOut => "timed out",
            Self::Expired => "expired",
            Self::Interrupted => "interrupted",
            Self::Other => "ended",
        })
    }
}

/// One entry of a task's `attempts`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct AttemptRecord {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) agent: Option<String>,
    pub(crate) outcome: Ending,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) retry_after: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) token: Option<Token>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) started_at: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) ended_at: Option<String>,
    /// How long the attempt actually ran. For the rest of its period, it waited for a slot or a push.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) run_seconds: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) spent: Option<Box<Spent>>,
    /// As in the attempt's claim.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) fallback: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) code: Option<Box<Work>>,
    /// Git's id for the content of each file that it wrote, by path. Another task may replace the file later.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) outputs: BTreeMap<String, String>,
    /// Why a merge sent the task back after this attempt had completed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) unmerged: Option<String>,
    /// The file that holds a completed attempt's transcript.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) transcript: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) gate: Option<Box<Gate>>,
}

/// What one attempt reported, and on which model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Spent {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) model: Option<String>,
    #[serde(flatten)]
    pub(crate) usage: Usage,
}

impl AttemptRecord {
    pub(crate) fn retry_time(&self) -> Option<Timestamp> {
        time(self.retry_after.as_deref())
    }

    pub(crate) fn period(&self) -> Option<(Timestamp, Timestamp)> {
        time(self.started_at.as_deref()).zip(time(self.ended_at.as_deref()))
    }
}

pub(crate) fn time(text: Option<&str>) -> Option<Timestamp> {
    Timestamp::from_str(text?).ok()
}
