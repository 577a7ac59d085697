//! The rules, as operations decided against small queues.

mod agenda;
mod budgets;
mod code;
mod conditions;
mod gates;
mod groups;
mod growth;
mod holds;
mod imports;
mod places;
mod progress;
mod reviews;
mod tasks;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::lifecycle::claim::{Request, Wanted};
use super::lifecycle::leases::{TakeOver, Watch};
use super::lifecycle::readiness::Claimant;
use super::lifecycle::steer::{Action, Selection};
use super::policy::budget::Metering;
use super::policy::budget::charges::Funding;
use super::policy::grant::{ExecutorTraits, RepoGrant, WorkerGrant};
use super::report::explain::Explainer;
use super::snapshot::Snapshot;
use super::{Operation, Outcome, Refusal, decide};
use crate::format::finished::{Finished, Product, Verdict};
use crate::format::ids::{Instance, Random};
use crate::format::record::{Ending, State};
use crate::format::task::Task;
use crate::format::tree::{BlobId, Changed, Entry};
use crate::format::usage::{Billing, Usage};

const LEASE: Duration = Duration::from_secs(60);

struct Table {
    snapshot: Snapshot,
    now: Timestamp,
    random: Random,
    claimant: Claimant,
}

impl Table {
    /// `tasks` maps each file's stem to its fields. Their type is `job` unless they say otherwise.
    fn new(tasks: Value) -> Self {
        let mut table = Self {
            snapshot: Snapshot::default(),
            now: Timestamp::UNIX_EPOCH,
            random: Random::seeded(1),
            claimant: claimant(),
        };
        for (stem, task) in tasks.as_object().unwrap() {
            let mut task = task.clone();
            task.as_object_mut()
                .unwrap()
                .entry("type")
                .or_insert("job".into());
            table.push(&format!("tasks/{stem}.json"), &task.to_string());
        }
        table
    }

    fn push(&mut self, path: &str, text: &str) {
        self.snapshot.apply(&Changed {
            path: path.to_owned(),
            entry: Some(Entry::File(BlobId::of(text.as_bytes()))),
            content: Some(text.as_bytes().into()),
        });
    }

    fn edit_by_hand(&mut self, id: &str, key: &str, value: Value) {
        let task = self.task(id);
        let mut document = task.document.clone();
        document.set(key, &value);
        self.push(&task.file, &String::from_utf8(document.to_bytes()).unwrap());
    }

    fn task(&self, id: &str) -> Arc<Task> {
        self.snapshot.dependency(id).unwrap().clone()
    }

    fn apply(&mut self, operation: Operation) -> Result<Outcome, Refusal> {
        let decision = decide(&self.snapshot, &operation, self.now, &mut self.random)?;
        self.snapshot = decision.snapshot;
        self.snapshot.write_ledgers(&mut Default::default());
        Ok(decision.outcome)
    }

    fn claim(&mut self, count: usize) -> Vec<Arc<Task>> {
        let wanted = Wanted::Next {
            ahead: 0,
            count,
            except: Default::default(),
        };
        self.apply(Operation::Claim(Request {
            claimant: self.claimant.clone(),
            instance: Instance("i".to_owned()),
            lease: Some(LEASE),
            wanted,
        }))
        .unwrap()
        .tasks
    }

    fn claimed_ids(&mut self) -> Vec<String> {
        self.claim(100).iter().map(|task| task.id.clone()).collect()
    }

    fn end(&mut self, claimed: &Task, verdict: Verdict) -> Result<Outcome, Refusal> {
        self.apply(Operation::Finish(Arc::new(ending(claimed, verdict))))
    }

    fn complete(&mut self, claimed: &Task) -> Result<Outcome, Refusal> {
        self.end(
            claimed,
            Verdict::Completed(Product {
                result: "answer".to_owned(),
                ..Product::default()
            }),
        )
    }

    /// Claims the task `id`, and completes it with `result`.
    fn answer(&mut self, id: &str, result: impl ToString) {
        let claimed = self.claim_one(id);
        let product = Product {
            result: result.to_string(),
            ..Product::default()
        };
        self.end(&claimed, Verdict::Completed(product)).unwrap();
    }

    fn claim_one(&mut self, id: &str) -> Arc<Task> {
        let claimed = self.apply(Operation::Claim(Request {
            claimant: self.claimant.clone(),
            instance: Instance("i".to_owned()),
            lease: Some(LEASE),
            wanted: Wanted::Named(id.to_owned()),
        }));
        claimed.unwrap().tasks.remove(0)
    }

    fn steer_one(&mut self, id: &str, action: Action) -> Result<Outcome, Refusal> {
        let (selection, by) = (Selection::named(vec![id.to_owned()]), "person".to_owned());
        self.apply(Operation::Steer {
            action,
            selection,
            by,
        })
    }

    fn advance(&mut self) {
        self.apply(Operation::Advance {
            by: "me".to_owned(),
        })
        .unwrap();
    }

    /// The task's phase, and the reason for it.
    fn explain(&self, id: &str) -> String {
        let (phase, why) = Explainer::new(&self.snapshot, self.now).task(&self.task(id));
        format!("{}: {}", phase.as_str(), why.unwrap_or_default())
    }

    #[track_caller]
    fn assert_explained(&self, id: &str, words: &[&str]) {
        let explained = self.explain(id);
        assert!(words.iter().all(|it| explained.contains(it)), "{explained}");
    }

    fn states(&self, ids: &str) -> String {
        let states = ids.split(' ').map(|id| self.task(id).state.as_str());
        Vec::from_iter(states).join(" ")
    }

    fn fail(&mut self, claimed: &Task) {
        self.end(
            claimed,
            Verdict::Failed {
                error: "no".to_owned(),
                retry: true,
            },
        )
        .unwrap();
    }

    fn expire(&mut self, claimed: &Arc<Task>) {
        self.apply(Operation::TakeOver(TakeOver {
            task: claimed.clone(),
            ending: Ending::Expired,
            by: "other".to_owned(),
            as_of: None,
        }))
        .unwrap();
    }

    fn steer(&mut self, action: Action) {
        self.apply(Operation::Steer {
            action,
            selection: Selection::default(),
            by: "person".to_owned(),
        })
        .unwrap();
    }
}

fn ending(claimed: &Task, verdict: Verdict) -> Finished {
    Finished::new(claimed.claim.clone().unwrap().token, claimed, "me", verdict)
}

fn claimant() -> Claimant {
    Claimant {
        health: Default::default(),
        agent: "me".to_owned(),
        aliases: Vec::new(),
        capabilities: vec!["job".to_owned()],
        group: None,
        grant: Arc::new(WorkerGrant::plain(Metering::Free)),
    }
}

/// An attempt that has used `tokens` in one call, and would like as much again.
fn funding(claimed: &Arc<Task>, tokens: u64) -> Funding {
    let usage = Usage {
        input_tokens: tokens,
        ..Usage::default()
    };
    Funding {
        task: claimed.clone(),
        model: None,
        billing: Billing::Billed,
        usage,
        next_call: usage.amount(),
        lease: usage.amount(),
    }
}
