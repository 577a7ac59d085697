//! The documents that a task builds on: its attachments, and what earlier tasks were asked and gave.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;

use crate::attempt::Failure;
use crate::format::builtin::Builtin;
use crate::format::condition;
use crate::format::each::Origin;
use crate::format::each::fan::Fan;
use crate::format::record::State;
use crate::format::table::Cell;
use crate::format::task::Task;
use crate::format::{document, fields, gate, limits, text};
use crate::llm::Media;
use crate::queue::{Error, Queue};
use crate::rules::features::plans;
use crate::rules::graph;
use crate::rules::snapshot::Snapshot;
use crate::{contain, documents};

/// Distant ancestors are read up to this total, which is far more than a prompt takes of them.
const DISTANT_BYTES: usize = 4 << 20;
const DISTANT_ANCESTORS: usize = 100;
/// How many requests of a conversation are shown, besides the one that a follow-up depends on.
const EARLIER_REQUESTS: usize = 4;
const TITLE_BYTES: usize = 200;
/// A label has this much of each of a row's cells.
const CELL_BYTES: usize = 1_000;
/// One row's prompt is shown as an example for its whole group.
const EXAMPLE_BYTES: usize = 4_000;

/// One document of the background.
#[derive(Clone, Debug, Default)]
pub(crate) struct Source {
    /// What a model with tools calls it: `file:PATH`, `asked:ID`, `result:ID` or `failure:ID`.
    pub(crate) id: String,
    /// Says what it is.
    pub(crate) label: String,
    pub(crate) text: String,
    pub(crate) media: Vec<Media>,
    /// Why a file has neither text nor media.
    pub(crate) flaw: Option<String>,
    /// Whether the model must be given all of it. Only what more distant ancestors gave may be left out.
    pub(crate) is_needed: bool,
}

impl Source {
    /// Roughly the bytes that it takes of a prompt.
    pub(crate) fn size(&self) -> usize {
        self.label.len() + self.text.len() + Media::weight_bytes(&self.media)
    }

    /// The path in the queue, if it is a file.
    pub(crate) fn path(&self) -> Option<&str> {
        self.id.strip_prefix("file:")
    }
}

/// Why a model that can run no program can't be given all that is needed of `sources`.
pub(crate) fn unreadable(sources: &[Source]) -> Option<String> {
    let needed = sources.iter().filter(|source| source.is_needed);
    let flaws = Vec::from_iter(needed.filter_map(|source| source.flaw.as_deref()));
    (!flaws.is_empty()).then(|| format!("the model can't be shown {}", flaws.join("; and ")))
}

/// The needed documents first, in the task's order, and then the others, nearest first. With
/// `is_loose`, no earlier task's document is needed, and its question is left out.
pub(crate) async fn of(
    queue: &Queue,
    snapshot: &Snapshot,
    task: &Task,
    is_loose: bool,
) -> Result<Vec<Source>, Failure> {
    let mut reader = Reader {
        queue,
        snapshot,
        sources: Vec::new(),
        bytes: 0,
        groups: HashSet::new(),
        input: if task.fills_input || task.is_review() {
            task.input()
        } else {
            String::new()
        },
    };
    // A row's document is stored under its hash, and known to people by the name that it came with.
    let author = snapshot.reviewed_by(task);
    let mut own_name = Origin::of(author.map_or(task, AsRef::as_ref))
        .and_then(|mut row| row.cells.swap_remove("file"));
    for path in &task.inputs {
        let own_name = own_name
            .take()
            .filter(|_| path.as_str().starts_with("documents/"));
        let name = own_name.as_ref().map_or(path.as_str(), Cell::text);
        let label = format!("Attached file {name}");
        let bytes = queue.read_at(snapshot, path.as_str()).await;
        reader.file((path.as_str(), bytes), name, label, true)?;
    }
    let direct = Vec::from_iter(graph::upstream(snapshot, task));
    for earlier in &direct {
        if earlier.state == State::Skipped {
            reader.skipped(task, earlier);
            continue;
        }
        // A review's input has the question of the task that it judges.
        if !is_loose && author.is_none_or(|author| author.file != earlier.file) {
            reader.question(task, &*queue.as_asked(snapshot, earlier).await, true);
        }
        reader.answer(earlier, !is_loose).await?;
    }
    reader.failures(task);
    let direct = HashSet::<_>::from_iter(direct.iter().map(|it| it.file.as_str()));
    let distant = graph::ancestors(snapshot, task).filter(|it| !direct.contains(it.file.as_str()));
    // The label of a later pass's row has what its earlier passes gave.
    let distant = distant
        .take(DISTANT_ANCESTORS)
        .filter(|it| it.row.is_none() && it.state != State::Skipped);
    let most_bytes = reader.bytes + DISTANT_BYTES;
    let mut requests = 0;
    for earlier in Vec::from_iter(distant) {
        if earlier.is(Builtin::Ask) {
            requests += 1;
            if requests > EARLIER_REQUESTS {
                continue;
            }
            reader.question(task, earlier, false);
        }
        if reader.bytes < most_bytes {
            reader.answer(earlier, false).await?;
        }
    }
    Ok(reader.sources)
}

/// What reading a file of the queue gave.
type Read = Result<Option<Arc<[u8]>>, Error>;

struct Reader<'a> {
    queue: &'a Queue,
    snapshot: &'a Snapshot,
    sources: Vec<Source>,
    bytes: usize,
    /// The groups whose rows' question has been shown.
    groups: HashSet<String>,
    /// The task's input, if earlier results may have been filled into it.
    input: String,
}

impl Reader<'_> {
    /// What `earlier`, on which `task` depends, was asked.
    fn question(&mut self, task: &Task, earlier: &Task, is_needed: bool) {
        let mut asked = match Fan::of(earlier) {
            Ok(fan) if earlier.is(Builtin::Each) => {
                let template = fan.task.get("input").map(fields::text_or_json);
                format!("For each item: {}", template.unwrap_or_default())
            }
            _ if earlier.is(Builtin::Ask) => plans::clarified(earlier),
            _ => earlier.input(),
        };
        let mut label = format!("What earlier task {} was asked", earlier.id);
        let is_one_of_many = earlier.row.is_some() && !task.depends_on.contains(&earlier.id);
        if let Some(group) = earlier.group.as_ref().filter(|_| is_one_of_many) {
            if !self.groups.insert(group.clone()) {
                return;
            }
            label += &format!(", as each row of {group} was with its own cells");
            asked = text::abridge(&asked, EXAMPLE_BYTES);
        } else {
            if earlier.title.as_ref() == Some(&asked) && asked.len() <= TITLE_BYTES {
                asked.clear();
            }
            let context = earlier.text("context");
            asked.extend(context.map(|context| format!("\n\nContext: {context}")));
            if let (None, inputs @ [_, ..]) = (earlier.row, &earlier.inputs[..]) {
                let paths = Vec::from_iter(inputs.iter().map(|path| path.as_str()));
                asked += &format!("\n\nAttached to it: {}", paths.join(", "));
            }
        }
        if !asked.trim().is_empty() {
            self.sources.push(Source {
                id: format!("asked:{}", earlier.id),
                label,
                text: asked.trim_start_matches('\n').to_owned(),
                is_needed,
                ..Source::default()
            });
        }
    }

    /// Says that `earlier` has no result, unless it is only one of a group that `task` depends on.
    fn skipped(&mut self, task: &Task, earlier: &Task) {
        if task.depends_on.contains(&earlier.id) {
            self.sources.push(Source {
                id: format!("result:{}", earlier.id),
                label: format!("Earlier task {}", earlier.id),
                text: "It was skipped, so nothing of it was done.".to_owned(),
                is_needed: true,
                ..Source::default()
            });
        }
    }

    /// What went wrong, for a task that runs after a failure.
    fn failures(&mut self, task: &Task) {
        for condition::Failure {
            id, stopped, error, ..
        } in condition::Failure::of(task)
        {
            let mut label = format!("Why earlier task {id} failed");
            if stopped != id {
                label += &format!(", so that {stopped} couldn't run");
            }
            self.sources.push(Source {
                id: format!("failure:{stopped}"),
                label,
                text: error,
                is_needed: true,
                ..Source::default()
            });
        }
    }

    /// The result and the output files of `earlier`.
    async fn answer(&mut self, earlier: &Task, is_needed: bool) -> Result<(), Failure> {
        let mut whose = format!("earlier task {}", earlier.id);
        if let Some(title) = &earlier.title {
            whose += &format!(" ({})", text::head(title, TITLE_BYTES));
        }
        if earlier.row.is_some() {
            let row = self.queue.row_before(self.snapshot, earlier).await;
            let cells = row.map_err(Failure::reading)?.cells().into_iter();
            let short = cells.map(|(name, cell)| match cell.text().len() > CELL_BYTES {
                true => (name, text::abridge(cell.text(), CELL_BYTES).into()),
                false => (name, cell),
            });
            let cells = document::raw(&IndexMap::<_, _>::from_iter(short));
            whose += &format!(", for the row {}", cells.get());
        }
        let result = self.queue.whole_result(self.snapshot, earlier).await;
        let result = result.map_err(Failure::reading)?.unwrap_or_default();
        let (result, first) = (gate::unmarked(&result), self.sources.len());
        for path in &earlier.outputs {
            let label = format!("File {path} from {whose}");
            let path = path.as_str();
            let bytes = self.queue.read_output(self.snapshot, earlier, path).await;
            self.file((path, bytes), path, label, is_needed)?;
        }
        let mut files = self.sources[first..].iter();
        // A short result may be in the input by chance, and costs little.
        let is_quoted = (result.len() > TITLE_BYTES || earlier.state == State::Waiting)
            && self.input.contains(&*result);
        if !is_quoted && !files.any(|file| file.text.trim() == result.trim()) {
            self.count(result.len())?;
            let source = Source {
                id: format!("result:{}", earlier.id),
                label: format!("Result of {whose}"),
                text: result.into_owned(),
                is_needed,
                ..Source::default()
            };
            self.sources.insert(first, source);
        }
        Ok(())
    }

    fn file(
        &mut self,
        (path, bytes): (&str, Read),
        name: &str,
        label: String,
        is_needed: bool,
    ) -> Result<(), Failure> {
        let reading = match bytes.map_err(Failure::reading)? {
            Some(bytes) => {
                self.count(bytes.len())?;
                contain::aside(|| documents::read(name, &bytes))
            }
            None => Err("it is no longer in the queue".to_owned()),
        };
        let flaw = reading.as_ref().err().map(|why| format!("{name}: {why}"));
        let documents::Reading { text, media } = reading.unwrap_or_default();
        self.sources.push(Source {
            id: format!("file:{path}"),
            label,
            text,
            media,
            flaw,
            is_needed,
        });
        Ok(())
    }

    fn count(&mut self, bytes: usize) -> Result<(), Failure> {
        self.bytes += bytes;
        let what = "the sum of the attached files and the earlier results";
        limits::check_size(what, self.bytes, limits::ALL_OUTPUTS_BYTES).map_err(Failure::permanent)
    }
}
