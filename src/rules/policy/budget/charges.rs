//! Keeping the ledger: a claim opens a charge, and only that attempt's own report settles it.

use jiff::civil::Date;

use super::{UNKNOWN_SHARES, today};
use crate::format::budget::Cap;
use crate::format::fields;
use crate::format::finished::Finished;
use crate::format::ids::Token;
use crate::format::ledger::{Charge, Ledger};
use crate::format::record::Claim;
use crate::format::task::Task;
use crate::format::usage::Usage;
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::features::delegate;

pub(in crate::rules) fn open(
    draft: &mut Draft<'_>,
    task: &Task,
    claim: &Claim,
    cap: Cap,
) -> Result<(), Refusal> {
    let charge = Charge {
        token: claim.token.clone(),
        instance: claim.instance.clone(),
        agent: claim.agent.clone().unwrap_or_default(),
        file: task.file.clone(),
        tasks: ids(draft, task),
        cap,
        model: None,
        usage: Usage::default(),
    };
    let is_written = change(draft, today(&draft.snapshot, draft.now), |ledger| {
        ledger.put(charge)
    });
    if is_written || cap.is_unlimited() {
        Ok(())
    } else {
        Err(Refusal::new(
            "its charge can't be written under usage/".to_owned(),
        ))
    }
}

/// Notes what a running attempt has used so far, which is all that will be known if it dies.
pub(in crate::rules) fn update(
    draft: &mut Draft<'_>,
    token: &Token,
    file: &str,
    model: Option<&str>,
    usage: Usage,
) {
    let charge = draft.snapshot.charge(token, file);
    let Some((day, charge)) = charge.filter(|(_, charge)| charge.usage != usage) else {
        return;
    };
    let charge = Charge {
        model: model.map(str::to_owned),
        usage,
        ..charge.clone()
    };
    change(draft, day, |ledger| ledger.put(charge));
}

/// Replaces an attempt's charge with what it used, and adds that usage to its task and the task's
/// ancestors. `ending` is the task, if the report ends its attempt. The usage of an attempt that
/// was never charged counts only in that case, because nothing else tells a report from its replay.
/// Returns whether a charge was settled.
pub(in crate::rules) fn settle(
    draft: &mut Draft<'_>,
    finished: &Finished,
    ending: Option<&Task>,
) -> bool {
    let open = draft.snapshot.charge(&finished.token, &finished.file);
    let (day, mut charge) = match (open, ending) {
        (Some((day, charge)), _) => (day, charge.clone()),
        (None, Some(task)) if finished.usage != Usage::default() => {
            let (day, tasks) = (today(&draft.snapshot, draft.now), ids(draft, task));
            change(draft, day, |ledger| {
                ledger.add(&finished.agent, finished.model.as_deref(), finished.usage)
            });
            add_to_tasks(draft, &task.file, &tasks, finished.usage);
            return false;
        }
        (None, _) => return false,
    };
    // A worker may release a claim that it has no usage for, which must not erase the usage on record.
    if finished.usage.tokens() >= charge.usage.tokens() {
        charge.usage = finished.usage;
    }
    let counted = |shares| {
        if finished.usage_unknown {
            charge.counted(shares)
        } else {
            charge.usage
        }
    };
    change(draft, day, |ledger| {
        ledger.remove(&charge.token);
        if counted(1) != Usage::default() {
            ledger.add(
                &charge.agent,
                finished.model.as_deref().or(charge.model.as_deref()),
                counted(1),
            );
        }
    });
    let file = ending.map_or(&charge.file, |task| &task.file);
    add_to_tasks(draft, file, &charge.tasks, counted(UNKNOWN_SHARES));
    true
}

/// Detaches open charges from the tasks that start over, or are new under an old id, so that
/// earlier attempts don't count against them. The charges still count against their days' budgets.
pub(in crate::rules) fn forgive(draft: &mut Draft<'_>, is_fresh: impl Fn(&str) -> bool) {
    let owed = draft
        .snapshot
        .charges()
        .filter(|(_, charge)| charge.tasks.iter().any(|id| is_fresh(id)));
    for (day, mut charge) in owed
        .map(|(day, charge)| (day, charge.clone()))
        .collect::<Vec<_>>()
    {
        charge
            .tasks
            .iter_mut()
            .filter(|id| is_fresh(id))
            .for_each(String::clear);
        change(draft, day, |ledger| ledger.put(charge));
    }
}

fn ids(draft: &Draft<'_>, task: &Task) -> Vec<String> {
    let lineage = delegate::lineage(&draft.snapshot, task);
    lineage.iter().map(|task| task.id.clone()).collect()
}

/// Adds `more` to the usage of the first of `ids`, which was at `file`. The other ids are its
/// ancestors, which record it under `usage.subtasks`.
fn add_to_tasks(draft: &mut Draft<'_>, file: &str, ids: &[String], more: Usage) {
    for (index, id) in ids.iter().enumerate().filter(|_| more != Usage::default()) {
        let in_place = draft
            .snapshot
            .task(file)
            .filter(|task| index == 0 && task.id == *id);
        let Some(task) = in_place.or_else(|| draft.snapshot.dependency(id)).cloned() else {
            continue;
        };
        let mut document = task.document.clone();
        let mut usage = document
            .get("usage")
            .and_then(fields::object)
            .unwrap_or_default();
        if index == 0 {
            more.add_to(&mut usage);
        } else {
            let mut subtasks = usage
                .get("subtasks")
                .and_then(fields::object)
                .unwrap_or_default();
            more.add_to(&mut subtasks);
            usage.set("subtasks", &subtasks);
        }
        document.set("usage", &usage);
        let _ = draft.all_or_nothing(|draft| draft.put(&task.file, &document).map(drop));
    }
}

/// Edits a day's ledger, and returns whether that was possible. An unreadable ledger is left alone.
fn change(draft: &mut Draft<'_>, day: Date, edit: impl FnOnce(&mut Ledger)) -> bool {
    let ledger = draft
        .snapshot
        .ledger(day)
        .ok()
        .filter(|_| draft.may_be_folder("usage"));
    let Some(mut ledger) = ledger.map(std::sync::Arc::unwrap_or_clone) else {
        return false;
    };
    edit(&mut ledger);
    draft.snapshot.change_ledger(day, ledger);
    true
}
