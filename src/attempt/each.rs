//! A step with `each`: publishes a task for each item, waits for them, and gathers their results.

use indexmap::IndexMap;
use serde::Serialize;

use super::{Attempt, Failure, subtasks};
use crate::contain;
use crate::format::builtin::Builtin;
use crate::format::checkpoint::Effect;
use crate::format::each::Origin;
use crate::format::each::fan::Fan;
use crate::format::record::State;
use crate::format::table::Cell;
use crate::format::task::Task;
use crate::format::{document, limits, text};
use crate::rules::features::each::items;
use crate::rules::lifecycle::{progress, suspension};

/// One entry of the step's result.
#[derive(Serialize)]
struct Gathered {
    item: Cell,
    result: Cell,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    skipped: bool,
    /// The text of the item's output files. It is copied here because the next step doesn't depend
    /// on the items' own tasks.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    outputs: IndexMap<String, Option<String>>,
}

pub(crate) async fn run(attempt: &Attempt) -> Result<String, Failure> {
    let (task, snapshot) = (attempt.task(), &attempt.snapshot);
    attempt.returns_json();
    let awaited = progress::usable(task).map_or(&[][..], |resume| &resume.subtasks);
    if awaited.is_empty() {
        return spread(attempt).await;
    }
    // A retry of the step retries its failed items too.
    if suspension::open(snapshot, awaited).next().is_some() {
        return Err(Failure::suspension(attempt, awaited.to_vec()));
    }
    let failed = Vec::from_iter(awaited.iter().filter(|id| !snapshot.is_met(id)));
    if let Some(first) = failed.first() {
        let why = match snapshot.dependency(first) {
            Some(item) => format!(
                "is {}: {}",
                item.state,
                item.last_error().unwrap_or("it has no result")
            ),
            None => "was deleted, so only `reset` can help".to_owned(),
        };
        return Err(Failure::permanent(format!(
            "{} of {} didn't complete, and `gitcrew retry {}` runs only those again; {first} {why}",
            failed.len(),
            text::count(awaited.len(), "item"),
            task.id,
        )));
    }
    let (mut lines, mut bytes) = (Vec::new(), 0);
    for item in awaited.iter().filter_map(|id| snapshot.dependency(id)) {
        let line = document::raw(&gather(attempt, item).await?)
            .get()
            .to_owned();
        bytes += line.len() as u64;
        if bytes > limits::FILE_BYTES {
            return Err(Failure::permanent(limits::too_large(
                "the sum of the items' results",
                limits::FILE_BYTES,
            )));
        }
        lines.push(line);
    }
    Ok(format!("[\n{}\n]", lines.join(",\n")))
}

async fn spread(attempt: &Attempt) -> Result<String, Failure> {
    if let Some(ids) = subtasks::handed_out(attempt).await? {
        return Err(Failure::suspension(attempt, ids));
    }
    let task = attempt.task();
    let fan = Fan::of(task).map_err(Failure::permanent)?;
    let result = match (&fan.items, attempt.snapshot.dependency(&fan.list)) {
        (Some(_), _) => String::new(),
        (None, Some(list)) if task.depends_on.contains(&fan.list) => {
            whole_result(attempt, list).await?
        }
        (None, _) => {
            let why = format!("it doesn't depend on {}, which has its list", fan.list);
            return Err(Failure::permanent(why));
        }
    };
    let is_gathered =
        (attempt.snapshot.dependency(&fan.list)).is_some_and(|it| it.is(Builtin::Each));
    let mut items =
        contain::aside(|| fan.tasks(task, &result, is_gathered)).map_err(Failure::permanent)?;
    let ids = items::number(&attempt.snapshot, task, &mut items);
    let tasks = items
        .iter()
        .map(|item| document::raw(item).get().to_owned())
        .collect();
    attempt
        .act(Effect::Spread { tasks })
        .map_err(Failure::permanent)?;
    if ids.is_empty() {
        return Ok("[]".to_owned());
    }
    subtasks::restart(attempt, Some(&ids)).await?;
    Err(Failure::suspension(attempt, ids))
}

async fn gather(attempt: &Attempt, item: &Task) -> Result<Gathered, Failure> {
    let mut cells = Origin::of(item)
        .map(|origin| origin.cells)
        .unwrap_or_default();
    let only = (cells.len() == 1)
        .then(|| cells.swap_remove("item"))
        .flatten();
    let result = whole_result(attempt, item).await?;
    let json = item
        .has_json_result()
        .then(|| serde_json::from_str(&result).ok())
        .flatten();
    let mut outputs = IndexMap::new();
    let skipped = item.state == State::Skipped;
    for path in item.produced() {
        let bytes = attempt
            .queue
            .read_output(&attempt.snapshot, item, path.as_str());
        let bytes = bytes.await.map_err(Failure::reading)?;
        outputs.insert(
            path.to_string(),
            bytes.as_deref().and_then(text::decode).map(String::from),
        );
    }
    Ok(Gathered {
        item: only.unwrap_or_else(|| Cell::Json(document::raw(&cells))),
        result: if skipped {
            Cell::Null
        } else {
            json.unwrap_or_else(|| result.into())
        },
        skipped,
        outputs,
    })
}

async fn whole_result(attempt: &Attempt, task: &Task) -> Result<String, Failure> {
    let result = attempt.queue.whole_result(&attempt.snapshot, task).await;
    Ok(result.map_err(Failure::reading)?.unwrap_or_default())
}
