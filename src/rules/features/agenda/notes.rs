//! An agent's notes: `memory/AGENT/notes/NAME.md`.

use crate::format::agenda::NOTE_BYTES;
use crate::format::commit::CommitAction;
use crate::format::{flow, path, text};
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::snapshot::Snapshot;

const MOST_NOTES: usize = 100;

/// The agent's notes, as (file, text).
pub(crate) fn all<'a>(snapshot: &'a Snapshot, agent: &str) -> Vec<(&'a str, &'a str)> {
    let files = snapshot.paths_from(&format!("memory/{agent}/notes/"));
    files
        .filter_map(|file| Some((file, &**snapshot.agenda.notes.get(file)?)))
        .collect()
}

pub(crate) fn read<'a>(
    snapshot: &'a Snapshot,
    agent: &str,
    name: &str,
) -> Result<(&'a str, &'a str), Refusal> {
    let (all, name) = (all(snapshot, agent), tidy(name));
    let is_it = |file: &str| tidy(path::stem(file)).to_lowercase() == name.to_lowercase();
    all.iter()
        .find(|(file, _)| is_it(file))
        .copied()
        .ok_or_else(|| {
            let hint = flow::hint(&name, all.iter().map(|(file, _)| path::stem(file)));
            Refusal::new(format!(
                "you have no note \"{}\": {hint}",
                text::head(&name, 80)
            ))
        })
}

pub(super) fn keep(
    draft: &mut Draft<'_>,
    agent: &str,
    name: &str,
    note: &str,
) -> Result<(), Refusal> {
    let known = read(&draft.snapshot, agent, name).map(|(file, _)| file.to_owned());
    let name = tidy(name);
    if note.trim().is_empty() {
        draft.write(&known?, None);
    } else if note.len() > NOTE_BYTES {
        return Err(Refusal::new(format!(
            "a note takes up to {} KiB",
            NOTE_BYTES / 1024
        )));
    } else if known.is_err() && all(&draft.snapshot, agent).len() >= MOST_NOTES {
        return Err(Refusal::new(format!(
            "you have {MOST_NOTES} notes, which is the limit; empty one first"
        )));
    } else {
        let new =
            || flow::check_id("note", &name).map(|()| format!("memory/{agent}/notes/{name}.md"));
        let file = known.or_else(|_| new()).map_err(Refusal::new)?;
        if let Some(flaw) = draft.snapshot.agenda.unreadable.get(&file) {
            return Err(Refusal::new(format!(
                "{file} can't be read, so it is left as it is: {flaw}"
            )));
        }
        super::write(draft, &file, note.into())?;
    }
    draft.record(CommitAction::Noted, None, agent, Some(&name));
    Ok(())
}

fn tidy(name: &str) -> String {
    Vec::from_iter(name.trim().trim_end_matches(".md").split_whitespace()).join("-")
}
