//! Checks, from each commit's files, that no scheduled run or message is lost or happens twice.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::format::agenda::schedule::Missed;
use crate::format::commit::{CommitAction, Transition};
use crate::rules::features::agenda::schedules;
use crate::rules::snapshot::Snapshot;

#[derive(Default)]
pub(super) struct Diary {
    /// The due times that have had their run, in order.
    pub(super) runs: Vec<Timestamp>,
    /// The texts of all messages that have been in an inbox. No two are the same.
    sent: BTreeSet<String>,
}

impl Diary {
    /// `transitions` are `None` for a commit by hand.
    pub(super) fn audit(
        &mut self,
        before: &Snapshot,
        after: &Snapshot,
        transitions: Option<&[Transition]>,
    ) -> Result<(), String> {
        let added = transitions.into_iter().flatten();
        let added = added.filter(|transition| transition.action == CommitAction::Added);
        let added = Vec::from_iter(added.filter_map(|it| after.task(it.file.as_ref()?)));
        for stamp in added.iter().filter_map(|it| it.id.strip_prefix("tick-")) {
            self.ran(before, stamp)?;
        }
        let (old, new) = (mail(before), mail(after));
        let woken = |text: &str| {
            let tasks = added.iter().filter(|task| task.input().contains(text));
            tasks.count()
        };
        // A message that is sent and delivered in one commit never appears in an inbox.
        let words = added.iter().filter_map(|task| {
            let input = task.input();
            let word = input.lines().find(|line| line.starts_with("word-"))?;
            Some(word.to_owned())
        });
        let passing = Vec::from_iter(words.filter(|word| !old.contains(word)));
        for text in new.difference(&old).chain(&passing) {
            if !self.sent.insert(text.clone()) {
                return Err(format!("the message {text} came twice"));
            }
        }
        match (old.iter()).find(|text| woken(text) != usize::from(!new.contains(*text))) {
            Some(text) => Err(format!("the message {text} made {} tasks", woken(text))),
            None => Ok(()),
        }
    }

    fn ran(&mut self, before: &Snapshot, stamp: &str) -> Result<(), String> {
        let due = Timestamp::strptime("%Y%m%dT%H%M%z", stamp.replace('Z', "+0000")).unwrap();
        let schedule = schedules::all(before).next().unwrap();
        let last = self.runs.last().copied();
        self.runs.push(due);
        match last {
            Some(last) if last >= due => Err(format!("the run for {due} came after {last}")),
            Some(last) if schedule.missed == Missed::All && schedule.after(last) != Some(due) => {
                Err(format!("a run between {last} and {due} was lost"))
            }
            _ => Ok(()),
        }
    }
}

fn mail(snapshot: &Snapshot) -> BTreeSet<String> {
    let letters = snapshot
        .agenda
        .letters
        .values()
        .flat_map(|all| all.values());
    letters.map(|letter| letter.text.clone()).collect()
}
