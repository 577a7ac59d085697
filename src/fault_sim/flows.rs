//! A run whose second step has an item for each line of its first, while people change both. Also what
//! must hold for any answer that was made from others.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::checker::Tally;
use super::{World, people};
use crate::format::builtin::Builtin;
use crate::format::document::raw;
use crate::format::each::fan::KEEPS_ITEMS;
use crate::format::flow::Flow;
use crate::format::ids::{Random, Token};
use crate::format::record::State;
use crate::format::task::Task;
use crate::rules::Operation;
use crate::rules::features::flows::{Request, Verb};
use crate::rules::lifecycle::steer::{Action, Selection};
use crate::rules::snapshot::Snapshot;

const FLOW: &str = "defaults: {type: job}
steps:
  - {id: list, prompt: list}
  - {id: each, each: list, prompt: 'do {{ item }}'}
  - {id: last, depends_on: each, prompt: v0}";
const LIST: &str = "run.list";
const EACH: &str = "run.each";
const AS_USUAL: &str = "as usual";

/// The results that each claim of a summary or a step was given.
#[derive(Default)]
pub(super) struct Sources(BTreeMap<Token, BTreeMap<String, Option<String>>>);

/// The first step's result. Unless the usual one is asked for, its first line is new, and the others come and go.
pub(super) fn list(world: &World, task: &Task, token: &Token) -> Option<String> {
    if task.id != LIST {
        return None;
    }
    if task.text("retry_note").as_deref() == Some(AS_USUAL) {
        return Some(format!("{} {AS_USUAL}\na\nb", task.input()));
    }
    let lines = ["\na", "\nb"].into_iter().filter(|_| world.below(4) > 0);
    Some(format!(
        "{} {token}{}",
        task.input(),
        String::from_iter(lines)
    ))
}

/// Starts the run, or has a step's answer replaced: by a command, or with plain git.
pub(super) async fn start_or_change(world: Arc<World>) {
    let mut random = Random::seeded(world.state().random.u64(..));
    let by = format!("person-{}", random.id());
    let ask = |verb| Operation::Flow {
        request: Request {
            run: "run".to_owned(),
            verb,
        },
        by: by.clone(),
    };
    let tip = world.state().checker.tip();
    let is_answered = |id: &str| tip.dependency(id).is_some_and(|task| task.has_answer());
    let is_suspended = |id| (tip.dependency(id)).is_some_and(|it| it.state == State::Suspended);
    let operation = if tip.flows.run("run").is_none() {
        let flow = Arc::new(Flow::parse("flow", FLOW.as_bytes()).unwrap());
        ask(Verb::Create {
            flow,
            given: Vec::new(),
            start: true,
        })
    } else if is_answered(LIST) && is_suspended(EACH) && world.below(2) == 0 {
        redo_list(true, &by)
    } else if !is_answered(EACH) {
        ask(Verb::Retry {
            step: None,
            note: None,
        })
    } else if world.below(2) == 0 {
        let id = [LIST, "run.each.1", "run.each.2"][world.below(3)];
        let Some(task) = tip.dependency(id).filter(|task| task.has_answer()) else {
            return;
        };
        let mut file = json!(task.document);
        file["result"] = format!("{}\nb", random.id()).into();
        return people::push(&world, vec![(task.file.clone(), Some(file.to_string()))]);
    } else {
        redo_list(world.below(2) == 0, &by)
    };
    people::submit(&world, operation, by, random).await;
}

/// For a queue at rest: has the list redone with its usual answer, or else the steps after it.
pub(super) async fn redo(world: Arc<World>) {
    let tip = world.state().checker.tip();
    if !tip.is_satisfied(EACH) {
        return start_or_change(world).await;
    }
    let mut random = Random::seeded(world.state().random.u64(..));
    let by = format!("person-{}", random.id());
    people::submit(&world, redo_list(true, &by), by, random).await;
}

/// Corrects one item after another, each but the first while the step gathers their results.
pub(super) async fn correct_items(world: Arc<World>) {
    let tip = world.state().checker.tip();
    for item in items(&tip).filter(|item| item.has_answer()) {
        let mut random = Random::seeded(world.state().random.u64(..));
        let by = format!("person-{}", random.id());
        let operation = Operation::Steer {
            action: Action::Edit(vec![("result".to_owned(), Some(raw(&random.id())))]),
            selection: Selection::named(vec![item.id.clone()]),
            by: by.clone(),
        };
        people::submit(&world, operation, by, random).await;
        let is_gathering = || {
            let tip = world.state().checker.tip();
            (tip.dependency(EACH)).is_some_and(|step| step.state == State::Assigned)
        };
        for _ in (0..1_000).take_while(|_| !is_gathering()) {
            sleep(Duration::from_millis(20)).await;
        }
    }
}

fn redo_list(is_usual: bool, by: &str) -> Operation {
    let note = is_usual.then(|| AS_USUAL.to_owned());
    Operation::Steer {
        action: Action::Retry { note },
        selection: Selection::named(vec![LIST.to_owned()]),
        by: by.to_owned(),
    }
}

/// Checks how a worker's commit changed `task`.
pub(super) fn check(
    [before, after]: [&Snapshot; 2],
    task: &Task,
    tally: &mut Tally,
) -> Result<(), String> {
    let old = before.task(&task.file);
    tally.restored += usize::from(task.has_answer() && old.is_some_and(|it| it.is_restorable()));
    let old = old.filter(|it| it.state == State::Assigned);
    let Some(old) = old.filter(|_| task.is(Builtin::Each)) else {
        return Ok(());
    };
    if task.state == State::Suspended && old.resume.is_none() && old.document.has_key(KEEPS_ITEMS) {
        for (old, new) in items(before).filter_map(|old| Some((old, after.dependency(&old.id)?))) {
            if old.has_answer() && !old.is_changed_by_hand() && old.input() == new.input() {
                if new.result() != old.result() {
                    return Err(format!("{} runs again, though it hasn't changed", new.id));
                }
                tally.items_kept += 1;
            }
            let is_restarted = new.state == State::Pending && new.attempts.is_empty();
            if old.state == State::Assigned && old.input() == new.input() && is_restarted {
                return Err(format!("{} is started over as it runs", new.id));
            }
        }
    }
    Ok(())
}

fn items(snapshot: &Snapshot) -> impl Iterator<Item = &Arc<Task>> {
    (snapshot.tasks()).filter(|task| task.is_item() && task.group.is_some())
}

impl Sources {
    pub(super) fn note(&mut self, snapshot: &Snapshot, task: &Task) {
        if let Some(claim) = &task.claim {
            (self.0.entry(claim.token.clone())).or_insert_with(|| given(snapshot, task));
        }
    }

    /// Checks that in a queue at rest, no answer counts as current if what it was made from has changed.
    pub(super) fn check(&self, snapshot: &Snapshot) -> Result<(), String> {
        for id in ["summary", EACH, "run.last"] {
            let task = snapshot.live(id).filter(|task| task.has_answer());
            let token = task.and_then(|task| task.attempts.last()?.token.as_ref());
            let Some((task, then)) = task.zip(token.and_then(|token| self.0.get(token))) else {
                continue;
            };
            let now = given(snapshot, task);
            // A step that is deleted takes nothing with it.
            if now != *then && (id == "summary" || now.len() == then.len()) {
                return Err(format!("{id} was made from {then:?}, which is now {now:?}"));
            }
        }
        let step = snapshot.dependency(EACH).filter(|step| step.has_answer());
        let Some(Value::Array(gathered)) = step.and_then(|step| step.field("result")) else {
            return Ok(());
        };
        let gathered = BTreeSet::from_iter(gathered.iter().filter_map(|it| it["result"].as_str()));
        let is_left_out = |item: &&Arc<Task>| {
            item.has_answer() && item.result().is_some_and(|it| !gathered.contains(&*it))
        };
        match items(snapshot)
            .filter(|it| it.parent.as_deref() == Some(EACH))
            .find(is_left_out)
        {
            Some(item) => Err(format!("{EACH} lacks the answer of {}", item.id)),
            None => Ok(()),
        }
    }
}

fn given(snapshot: &Snapshot, task: &Task) -> BTreeMap<String, Option<String>> {
    let is_given = |other: &&Arc<Task>| {
        let group = other.group.as_ref().filter(|_| other.parent.is_none());
        let mut names = group.into_iter().chain([&other.id]);
        names.any(|name| task.depends_on.contains(name))
    };
    let tasks = snapshot.tasks().filter(is_given);
    tasks.map(|task| (task.id.clone(), task.result())).collect()
}
