//! Checks a run against the queue's guarantees, from what the hub accepted and what the executors really did.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::LEASE;
use super::accounts::Accounts;
use super::checks;
use super::diary::Diary;
use super::flows::{self, Sources};
use crate::format::builtin::Builtin;
use crate::format::commit::{self, CommitAction};
use crate::format::finished::{Finished, Verdict};
use crate::format::ids::{Instance, Revision, Token};
use crate::format::path;
use crate::format::record::{Claim, Ending, State};
use crate::format::task::Task;
use crate::format::tree::{BlobId, Entry};
use crate::history::audit::{Auditor, Point};
use crate::queue::{Error, ErrorKind};
use crate::rules::Outcome;
use crate::rules::lifecycle::readiness::{self, Obstacle};
use crate::rules::snapshot::Snapshot;
use crate::store::memory::History;

#[derive(Default)]
pub(super) struct Checker {
    pub(super) tally: Tally,
    /// When each of the workers' commits was accepted, and whether it did nothing but renew.
    pub(super) pushes: Vec<(Duration, bool)>,
    auditor: Auditor,
    accounts: Accounts,
    sources: Sources,
    pub(super) diary: Diary,
    points: BTreeMap<Revision, Point>,
    tip: Snapshot,
    audited: usize,
    /// When each instance last had a commit accepted.
    heard: BTreeMap<Instance, Duration>,
    claimed: BTreeSet<Token>,
    /// The claims whose start is on record in a state folder.
    pub(super) begun: BTreeSet<Token>,
    started: BTreeSet<Token>,
    /// When each claim was taken over.
    taken_over: BTreeMap<Token, Duration>,
    /// Finished results that are not yet accepted or kept.
    owed: BTreeSet<Token>,
    results: BTreeMap<Token, String>,
    /// How many commits each person's command has made.
    effects: BTreeMap<String, usize>,
    /// The commands that were reported as having done nothing.
    denied: BTreeSet<String>,
    was_rewound: bool,
    broken: Option<String>,
}

/// How often each hard case came up, to show that a run of seeds reaches them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Tally {
    pub(super) commits: usize,
    pub(super) results: usize,
    pub(super) crashes: usize,
    pub(super) lost_replies: usize,
    pub(super) takeovers: usize,
    pub(super) late_results: usize,
    pub(super) kept_results: usize,
    pub(super) rewind_pauses: usize,
    pub(super) archived: usize,
    pub(super) fetches: usize,
    pub(super) resumed: usize,
    pub(super) subtasks: usize,
    pub(super) suspensions_ended: usize,
    pub(super) approvals: usize,
    pub(super) rejections: usize,
    pub(super) charges_used_up: usize,
    pub(super) reports_after_a_loss: usize,
    pub(super) scheduled_runs: usize,
    pub(super) messages: usize,
    pub(super) sleeps: usize,
    pub(super) pauses: usize,
    pub(super) removals: usize,
    pub(super) runs_alone: usize,
    pub(super) charges_grown: usize,
    pub(super) summaries: usize,
    pub(super) rows_dropped: usize,
    pub(super) upgrades: usize,
    pub(super) verdicts: usize,
    pub(super) reopenings: usize,
    pub(super) skips: usize,
    pub(super) containers: usize,
    pub(super) closed_at_source: usize,
    pub(super) holds_lifted: usize,
    pub(super) items_kept: usize,
    pub(super) edits_followed: usize,
    pub(super) restored: usize,
}

impl Checker {
    pub(super) fn verdict(&self) -> Result<(), String> {
        self.broken.clone().map_or(Ok(()), Err)
    }

    pub(super) fn files(&self) -> Vec<String> {
        self.tip
            .paths_from("")
            .filter(|file| path::is_task_file(file))
            .map(str::to_owned)
            .collect()
    }

    pub(super) fn tip(&self) -> Snapshot {
        self.tip.clone()
    }

    /// Checks the rules on groups against every task's file, without the snapshot's index of groups.
    fn review_groups(&mut self, before: &Snapshot, task: &Task) {
        let old = before.task(&task.file);
        if task.is_dropped() && old.is_some_and(|old| !old.is_dropped()) {
            self.tally.rows_dropped += 1;
            if self.tip.settings().version < 2 && self.tip.settings().hold.is_none() {
                self.fail(format!("{} was dropped in a queue of version 1", task.id));
            }
        }
        let starts =
            task.state == State::Assigned && old.is_some_and(|it| it.state == State::Pending);
        if starts && task.depends_on == ["odd"] {
            self.tally.summaries += 1;
            let is_open = |snapshot: &Snapshot| {
                let mut rows = snapshot.tasks().filter(|it| it.parent.is_none());
                rows.any(|it| it.group.as_deref() == Some("odd") && !it.has_answer())
            };
            if is_open(before) && is_open(&self.tip) {
                self.fail(format!(
                    "{} started before its group had its answers",
                    task.id
                ));
            }
        }
    }

    /// How many claims wait for a slot.
    pub(super) fn unstarted(&self) -> usize {
        let claims = self.tip.assigned().filter_map(|task| task.claim.as_ref());
        claims
            .filter(|claim| !self.started.contains(&claim.token))
            .count()
    }

    pub(super) fn waiting(&self) -> Option<String> {
        let mut tasks = self.tip.unfinished();
        Some(
            tasks
                .find(|task| task.state == State::Waiting)?
                .file
                .clone(),
        )
    }

    pub(super) fn audit(&mut self, history: &History, now: Duration) {
        for revision in &history.accepted[self.audited..] {
            // A late push can land a second time on a hub that was rewound to its parent.
            if self.points.contains_key(revision) {
                self.tip = self.points[revision].snapshot.clone();
                continue;
            }
            let commit = &history.commits[revision];
            let parents: Vec<_> = commit
                .parent
                .iter()
                .map(|parent| &self.points[parent])
                .collect();
            let changed = history.changes(commit.parent.as_ref(), Some(revision));
            let (point, violations) =
                self.auditor
                    .step(&parents, revision, &commit.message, &changed);
            if let Some(violation) = violations.first() {
                self.fail(format!(
                    "{:?}, {}: {}, in\n{}",
                    violation.kind, violation.task, violation.message, commit.message
                ));
            }
            let before = std::mem::replace(&mut self.tip, point.snapshot.clone());
            let transitions = commit::transitions(&commit.message);
            let kept = (self.diary).audit(&before, &self.tip, transitions.as_deref());
            self.hold_to(kept);
            if let Some(transitions) = transitions {
                for task in changed
                    .iter()
                    .filter_map(|changed| point.snapshot.task(&changed.path))
                {
                    self.review_groups(&before, task);
                    self.sources.note(&self.tip, task);
                    let is_by_person = transitions
                        .iter()
                        .any(|it| it.by.as_ref().is_some_and(|by| by.starts_with("person")));
                    let ends = [&before, &point.snapshot];
                    if let Err(why) = checks::check(ends, task, is_by_person)
                        .and(super::code::check(ends, task, is_by_person))
                        .and(flows::check(ends, task, &mut self.tally))
                        .and(super::imports::check(
                            ends,
                            task,
                            &transitions,
                            &mut self.tally,
                        ))
                    {
                        self.fail(why);
                    }
                    let moved = || {
                        let had_token = |old: &&Arc<Task>| {
                            old.attempts.last().map(|last| &last.token)
                                == task.attempts.last().map(|last| &last.token)
                        };
                        before.named(&task.id).into_iter().find(had_token)
                    };
                    self.review(
                        before.task(&task.file).or_else(moved).map(AsRef::as_ref),
                        task,
                        now,
                    );
                }
                let count = |action| {
                    transitions
                        .iter()
                        .filter(|transition| transition.action == action)
                        .count()
                };
                let audited = self.accounts.audit(&before, &self.tip);
                self.hold_to(audited);
                for added in transitions
                    .iter()
                    .filter(|transition| transition.action == CommitAction::Added)
                {
                    let task = point.snapshot.task(added.file.as_ref().unwrap()).unwrap();
                    if task.is_review() || task.is_merge_or_hook() || task.is_item() {
                        continue;
                    }
                    self.tally.subtasks += usize::from(task.parent.is_some());
                    let is_once = self.accounts.added(task);
                    self.hold_to(is_once);
                }
                self.tally.reports_after_a_loss += count(CommitAction::Reported);
                self.tally.suspensions_ended += count(CommitAction::Resumed);
                self.tally.approvals += count(CommitAction::Approved);
                self.tally.rejections += count(CommitAction::Rejected);
                self.tally.scheduled_runs += count(CommitAction::Fired);
                self.tally.messages += count(CommitAction::Received);
                self.tally.upgrades += count(CommitAction::Upgraded);
                self.tally.verdicts += count(CommitAction::Reviewed);
                self.tally.reopenings += count(CommitAction::Reopened);
                self.tally.skips += transitions
                    .iter()
                    .filter(|it| it.action == CommitAction::Skipped && it.file.is_some())
                    .count();
                self.tally.edits_followed += before.changed_by_hand().count();
                self.tally.pauses += count(CommitAction::Paused);
                self.tally.removals += count(CommitAction::Removed);
                self.tally.charges_grown = self.accounts.grown;
                self.tally.archived += count(CommitAction::Archived);
                if commit::is_by_worker(&commit.message) {
                    self.pushes.push((now, count(CommitAction::Renewed) > 0));
                }
                if let Some(person) = transitions
                    .into_iter()
                    .find_map(|transition| transition.by.filter(|by| by.starts_with("person")))
                {
                    *self.effects.entry(person).or_default() += 1;
                }
            }
            self.heard
                .extend(commit::instances(&commit.message).map(|instance| (instance, now)));
            self.points.insert(revision.clone(), point);
            self.tally.commits += 1;
            self.hold_to(self.accounts.balance(&self.tip));
        }
        self.audited = history.accepted.len();
    }

    /// Checks the parts of one task's change that the auditor can't judge from the history alone.
    fn review(&mut self, old: Option<&Task>, new: &Task, now: Duration) {
        if let Some(claim) = &new.claim {
            if self.claimed.insert(claim.token.clone()) {
                self.check_company(new, claim);
            }
            self.accounts.claimed(&self.tip, new, &claim.token);
        }
        let (Some(old), Some(attempt)) = (old, new.attempts.last()) else {
            return;
        };
        let Some(token) = attempt.token.as_ref().filter(|_| {
            old.attempts.last().map(|last| (&last.token, last.outcome))
                != Some((&attempt.token, attempt.outcome))
        }) else {
            return;
        };
        if attempt.outcome == Ending::Interrupted
            && attempt
                .error
                .as_deref()
                .is_some_and(|it| it.ends_with("before it finished"))
            && !self.begun.contains(token)
        {
            self.fail(format!("{} lost an attempt that never started", new.id));
        }
        if attempt.outcome == Ending::Expired {
            self.taken_over.insert(token.clone(), now);
            self.tally.takeovers += 1;
            let heard = (old.claim.as_ref())
                .and_then(|claim| self.heard.get(&claim.instance).zip(claim.lease()));
            if heard.is_some_and(|(heard, lease)| now - *heard < lease) {
                self.fail(format!(
                    "{} was taken from an owner heard less than a lease ago",
                    new.id
                ));
            }
        }
        if attempt.outcome.is_spent()
            && !matches!(new.state, State::Failed | State::Cancelled)
            && Some(new.spent_attempts()) > new.max_retries.or(Some(3))
        {
            self.fail(format!("{} is tried again with no attempts left", new.id));
        }
        if attempt.outcome == Ending::Completed {
            self.tally.results += 1;
            self.tally.late_results += usize::from(old.claim.is_none());
            self.owed.remove(token);
            let result = new.result().unwrap_or_default();
            let is_its_own = match self.results.get(token) {
                Some(own) if new.is_review() || new.is(Builtin::Each) => {
                    serde_json::from_str(own).ok() == new.field("result")
                }
                own => own == Some(&result) && result.starts_with(&format!("{} ", new.input())),
            };
            if !is_its_own {
                self.fail(format!(
                    "{} has the result {result:?}, which its claim didn't produce for its input",
                    new.id
                ));
            }
            let has_outputs = new.outputs.iter().all(|output| {
                self.tip.entry(output.as_str()) == Some(Entry::File(BlobId::of(result.as_bytes())))
            });
            if !has_outputs
                || (new.field("spawns").is_some()
                    && self.tip.named(&format!("child-{token}")).len() != 1)
            {
                self.fail(format!(
                    "{} completed without its outputs or its follow-up",
                    new.id
                ));
            }
        }
    }

    /// Checks that a task whose workers keep dying is claimed with nothing beside it.
    fn check_company(&mut self, task: &Task, claim: &Claim) {
        let died = |task: &Task| {
            let endings = task.attempts.iter().rev();
            endings.take_while(|it| it.outcome.is_takeover()).count()
        };
        let held = self.tip.assigned().filter(|it| {
            it.claim
                .as_ref()
                .is_some_and(|it| it.instance == claim.instance)
        });
        let held = Vec::from_iter(held.map(|it| died(it)));
        self.tally.runs_alone += usize::from(died(task) >= 2);
        if held.len() > 1 && held.iter().any(|died| *died >= 2) {
            self.fail(format!(
                "{} was claimed beside a task that keeps being interrupted",
                task.id
            ));
        }
    }

    pub(super) fn rewound(&mut self, to: &Revision) {
        self.tip = self.points[to].snapshot.clone();
        // The host has lost these commits, so forget what was recorded about them.
        self.heard.clear();
        self.auditor = Auditor::default();
        self.points
            .values_mut()
            .for_each(|point| *point = Point::at(point.snapshot.clone()));
        self.effects.clear();
        self.was_rewound = true;
    }

    pub(super) fn started(&mut self, token: &Token, now: Duration) {
        // A look at the remote vouches for a claim for half a lease. Some calendars tick in whole seconds.
        let is_stale = |since: &Duration| now - *since > LEASE / 2 + Duration::from_secs(1);
        if self.taken_over.get(token).is_some_and(is_stale) && !self.was_rewound {
            self.fail(format!(
                "a task started on the claim {token}, which was taken over long before"
            ));
        } else if !self.claimed.contains(token) {
            self.fail(format!(
                "a task started on the claim {token}, which the remote hasn't accepted"
            ));
        } else if !self.started.insert(token.clone()) {
            self.fail(format!("a task started twice on the claim {token}"));
        }
    }

    pub(super) fn resumed(&mut self, token: &Token, state: Option<&[u8]>) {
        self.tally.resumed += usize::from(state.is_some());
        self.hold_to(self.accounts.resumed(token, state));
    }

    pub(super) fn spend(&mut self, token: &Token) {
        self.accounts.spend(token);
        self.hold_to(self.accounts.balance(&self.tip));
    }

    pub(super) fn saved(&mut self, finished: &Finished) {
        self.tally.charges_used_up += usize::from(matches!(finished.verdict, Verdict::OverBudget));
        if let Some(product) = finished.product() {
            self.owed.insert(finished.token.clone());
            self.results
                .insert(finished.token.clone(), product.result.clone());
        }
    }

    pub(super) fn kept(&mut self, token: &Token) {
        self.tally.kept_results += 1;
        self.owed.remove(token);
    }

    pub(super) fn answered(&mut self, person: String, answer: &Result<Outcome, Error>) {
        match answer {
            Ok(outcome) if !outcome.tasks.is_empty() || !outcome.files.is_empty() => {
                if !self.effects.contains_key(&person) && !self.was_rewound {
                    self.fail(format!(
                        "{person}'s command was acknowledged but never landed"
                    ));
                }
            }
            Err(error) if error.kind() == ErrorKind::Unconfirmed => {}
            _ => drop(self.denied.insert(person)),
        }
    }

    /// Whether all mail is delivered, and every task has ended, is held by its source, or depends on a task that will never complete.
    pub(super) fn is_settled(&self) -> bool {
        self.tip.paths_from("inbox/").next().is_none()
            && self.tip.unfinished().all(|task| {
                task.state == State::Pending
                    && (task.hold_at_source().is_some()
                        || matches!(
                            readiness::upstream(&self.tip, task),
                            Some(Obstacle::Held(_) | Obstacle::Upstream(..))
                        ))
            })
    }

    pub(super) fn describe_unfinished(&self) -> String {
        self.tip
            .unfinished()
            .map(|task| String::from_utf8_lossy(&task.document.to_bytes()).into_owned())
            .collect()
    }

    pub(super) fn conclude(&self) -> Result<Tally, String> {
        self.verdict()?;
        if !self.was_rewound {
            self.sources.check(&self.tip)?;
        }
        if let Some(token) = self.owed.first() {
            return Err(format!(
                "the finished result of {token} was neither accepted nor kept"
            ));
        }
        match self.effects.iter().find(|(person, commits)| {
            **commits > 1 || (self.denied.contains(*person) && !self.was_rewound)
        }) {
            Some((person, 1)) => Err(format!(
                "{person}'s command was reported as not done, but landed"
            )),
            Some((person, commits)) => Err(format!(
                "{person}'s command was replayed: it took effect {commits} times"
            )),
            None => Ok(self.tally.clone()),
        }
    }

    /// Fails the run if `promise` is broken, except after a rewind, which also loses charges and subtasks.
    fn hold_to(&mut self, promise: Result<(), String>) {
        if let Some(why) = promise.err().filter(|_| !self.was_rewound) {
            self.fail(why);
        }
    }

    fn fail(&mut self, why: String) {
        self.broken.get_or_insert(why);
    }
}
