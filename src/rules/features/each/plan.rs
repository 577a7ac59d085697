//! Plans how a group becomes a source as it now is: which rows are new, which are gone, and where each belongs.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::corrections::{self, Corrections};
use super::positions;
use crate::format::document::{self, Document};
use crate::format::each::{self, Origin, RowTemplate};
use crate::format::path::{self, QueuePath};
use crate::format::record::State;
use crate::format::table::{Cell, Row, Table};
use crate::format::task::Task;
use crate::format::usage::{Usage, rough_tokens};
use crate::format::{limits, text};
use crate::rules::Refusal;
use crate::rules::snapshot::Snapshot;

/// A longer group name would leave no room for the rest of its tasks' ids.
const GROUP_BYTES: usize = 100;
/// The most that all the tasks of one table may take. A template can make them far larger than the table.
const ALL_TASKS_BYTES: u64 = 4 * limits::TABLE_BYTES;
/// A change of columns may cost one row again for each this many that stay.
const FEW: usize = 10;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Options {
    /// Only the first rows are considered, and none is dropped.
    pub(crate) limit: Option<usize>,
    /// Keeps the rows that the source no longer has.
    pub(crate) append: bool,
    /// Drops the rows of other sources too.
    pub(crate) replace: bool,
    /// Starts over the rows that were added with another template, schema or type.
    pub(crate) redo: bool,
}

#[derive(Debug)]
pub(crate) struct Plan {
    /// The table's rows, up to the limit.
    pub(crate) rows: Vec<Planned>,
    /// The rows that the source no longer has, each with its new `row`. One that another source has
    /// too stays in the group.
    pub(crate) gone: Vec<(String, Origin)>,
    /// The fields, such as `budget`, in which [present](Standing::Present) rows differ from the row template.
    pub(crate) unlike: BTreeSet<String>,
    /// The source of each row that stays because it is another source's.
    pub(crate) strangers: Vec<String>,
    /// What to call each dropped row that a person had corrected, and whose answer no new row takes over.
    pub(crate) lost_corrections: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct Planned {
    pub(crate) id: String,
    pub(crate) position: f64,
    pub(crate) standing: Standing,
    /// The row's new `row`, if its task is in the queue with another.
    pub(crate) amended: Option<Box<Origin>>,
    /// Whether the row was dropped, and comes back.
    pub(crate) returns: bool,
    /// A rough count of the tokens in the row's own text and document.
    pub(crate) tokens: u64,
    /// What the attempt that answered the row used, and on which model.
    pub(crate) ran: Option<Box<(Option<String>, Usage)>>,
    /// Whether its task is in the queue with an answer.
    is_answered: bool,
    /// Whether the pass before has skipped it, so that this one will.
    follows_a_skip: bool,
    /// For a row that is new or comes back: the fields that it takes over from a row that asked the
    /// same, which a person had corrected.
    pub(crate) inherited: Option<Box<Document>>,
}

impl Planned {
    /// Completed if it takes over a person's answer, and skipped if it was left out before. It then needs no model.
    pub(crate) fn inherited_state(&self) -> Option<State> {
        match self.follows_a_skip {
            true => Some(State::Skipped),
            false => corrections::ending(self.inherited.as_ref()?),
        }
    }

    /// Whether publishing it leaves it to be run. `is_written` says that it gets a fresh task.
    pub(crate) fn will_run(&self, is_written: bool) -> bool {
        let goes_on = self.returns && (!self.is_answered || self.inherited.is_some());
        (is_written || goes_on) && self.inherited_state().is_none()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    New,
    Present,
    /// The row's existing task has a different `spec` from the one that the template gives.
    Changed,
}

/// What the plan needs of a row's task in the queue.
struct Known {
    origin: Origin,
    spec: String,
    unlike: Vec<String>,
    is_answered: bool,
    is_declined: bool,
    ran: Option<Box<(Option<String>, Usage)>>,
}

/// The rows of a group that are already in the queue, or were dropped from it.
#[derive(Default)]
struct Members {
    /// By index in the table.
    known: HashMap<usize, Known>,
    /// The group's rows that aren't in the table, with their ids.
    others: Vec<(String, Origin)>,
    positions: Vec<f64>,
    /// What people have corrected in the `others`.
    corrections: Corrections,
    /// Each `when` that a row has, or none.
    conditions: HashSet<Option<String>>,
}

/// Builds and checks every row's task, even past the limit, so that a trial of a few rows validates the rest.
pub(crate) fn plan(
    snapshot: &Snapshot,
    group: &str,
    row_template: &RowTemplate<'_>,
    options: Options,
) -> Result<Plan, Refusal> {
    check_group(snapshot, group)?;
    refuse_unanswered(row_template)?;
    let (table, source, ids) = (
        row_template.table,
        row_template.source,
        row_template.ids(group),
    );
    let mut members = Members::of(snapshot, group, &ids, row_template);
    members.refuse_other_columns(table)?;
    if !options.append && row_template.condition().is_none() {
        members.refuse_lost_condition(group)?;
    }
    let replaces = options.limit.is_none() && !options.append;
    let positions = members.positions_for(row_template, replaces);
    let (mut rows, mut outputs, mut bytes) = (Vec::new(), Vec::new(), 0);
    let mut unlike = BTreeSet::new();
    let known = members.known.values().map(|known| &known.origin);
    let shared = known.filter(|row| row.dropped_from.is_none() && !source.has_had(row));
    let shared = Vec::from_iter(shared.map(source_of));
    let is_own = |row: &Origin| options.replace || source.has_had(row);
    let others_with = |row: &Origin| match options.replace {
        true => Vec::new(),
        false => source.others_with(row),
    };
    for (index, (id, position)) in ids.into_iter().zip(positions).enumerate() {
        let row = &table.rows[index];
        let refuse = |why: &str| {
            Refusal::new(match row.attachment {
                Some(_) => format!("{}: {why}", row.cell(0).text()),
                None => format!("row {}: {why}", row.number),
            })
        };
        let mut origin = row_template.origin(index, position);
        let document = row_template.task(index, &id, &origin);
        let document = document.map_err(|why| refuse(&why))?;
        bytes += document.size_bytes();
        if bytes > ALL_TASKS_BYTES {
            let what = "the sum of the rows' tasks";
            return Err(Refusal::new(limits::too_large(what, ALL_TASKS_BYTES)));
        }
        let task = checked(&document).map_err(|why| refuse(&why))?;
        let texts = ["title", "input", "description"].map(|key| task.text(key));
        let mut planned = Planned {
            id,
            position,
            standing: Standing::New,
            amended: None,
            returns: false,
            tokens: texts
                .iter()
                .flatten()
                .map(|it| rough_tokens(it))
                .sum::<u64>()
                + row.attachment.as_ref().map_or(0, |it| it.tokens),
            ran: None,
            is_answered: false,
            follows_a_skip: (origin.follows.as_ref()).is_some_and(|id| snapshot.is_skipped(id)),
            inherited: None,
        };
        if let Some(known) = members.known.remove(&index) {
            planned.standing = Standing::Changed;
            let is_alike = || !options.redo && known.asks_the_same(row_template, index, &origin);
            if known.spec == task.spec || is_alike() {
                planned.standing = Standing::Present;
                let returns = known.origin.dropped_from.is_some();
                unlike.extend((known.unlike.into_iter()).filter(|key| !returns || key != "when"));
                // The cells stay as they were in the prompt, which they differ from only in spaces.
                if known.spec != task.spec {
                    origin.cells = known.origin.cells.clone();
                }
            }
            planned.returns = known.origin.dropped_from.is_some();
            (planned.ran, planned.is_answered) = (known.ran, known.is_answered);
            if planned.returns && replaces && planned.standing == Standing::Present {
                let leaves = |row: &Origin| is_own(row) && others_with(row).is_empty();
                planned.inherited = members.corrections.for_returning(snapshot, &task, leaves);
            }
            if known.is_declined && options.redo && planned.standing == Standing::Changed {
                planned.inherited = Some(Box::new(corrections::skipped()));
            }
            origin.files.extend(others_with(&known.origin));
            origin
                .files
                .sort_by(|a, b| (&a.path, &a.sheet).cmp(&(&b.path, &b.sheet)));
            if origin.files.len() > 1 {
                origin.source.clone_from(&known.origin.source);
            }
            origin.trial &= known.origin.trial;
            if planned.standing == Standing::Changed {
                origin.templates.clone_from(&known.origin.templates);
            }
            let is_same = document::raw(&origin).get() == document::raw(&known.origin).get();
            planned.amended = (!is_same).then(|| Box::new(origin));
        } else if !snapshot.named(&planned.id).is_empty() {
            return Err(refuse(&format!(
                "its id, {}, is that of a task which is no row of this group; `rm` that task, or set its `group` back",
                planned.id
            )));
        } else if replaces {
            planned.inherited = members.corrections.for_new(snapshot, &task);
        }
        rows.push(planned);
        outputs.extend(task.outputs);
    }
    refuse_shared_outputs(outputs.iter())?;
    rows.truncate(options.limit.unwrap_or(usize::MAX));
    let (mut gone, strangers): (Vec<_>, Vec<_>) =
        (members.others.into_iter()).partition(|(_, row)| is_own(row));
    let strangers = Vec::from_iter(strangers.iter().map(|(_, row)| source_of(row)));
    if replaces && rows.iter().any(|row| row.standing == Standing::New) {
        refuse_second_version(&shared, &strangers)?;
    }
    gone.retain(|_| replaces);
    for (_, origin) in &mut gone {
        origin.files = others_with(origin);
        origin.dropped_from = origin.files.is_empty().then(|| group.to_owned());
    }
    gone.sort_by(|a, b| a.1.position.total_cmp(&b.1.position));
    let mut by_name = HashMap::new();
    for (row, planned) in table.rows.iter().zip(&rows) {
        if planned.standing == Standing::New || planned.returns {
            (by_name.entry(row.cell(0).text()))
                .and_modify(|id| *id = None)
                .or_insert(Some(&*planned.id));
        }
    }
    let dropped = gone.iter().filter(|(_, row)| row.dropped_from.is_some());
    let lost = dropped.filter_map(|(id, _)| members.corrections.lost(snapshot, id, &by_name));
    Ok(Plan {
        lost_corrections: lost.collect(),
        rows,
        gone,
        unlike,
        strangers,
    })
}

fn source_of(row: &Origin) -> String {
    match row.files.iter().find_map(|file| file.sheet.as_ref()) {
        Some(sheet) => format!("the sheet {sheet} of {}", row.source),
        None => row.source.clone(),
    }
}

/// A source that has most of another's rows may be its new version, saved under another name. Each
/// row that was edited would then count twice. Both lists name the other source of a row: `shared`
/// for the rows that this source has too, and `lacking` for the rest.
fn refuse_second_version(shared: &[String], lacking: &[String]) -> Result<(), Refusal> {
    let mut counts = BTreeMap::<&String, (usize, usize)>::new();
    for source in shared {
        counts.entry(source).or_default().0 += 1;
    }
    for source in lacking {
        counts.entry(source).or_default().1 += 1;
    }
    let mut counts = counts.into_iter();
    match counts.find(|(_, (shared, lacking))| (1..*shared).contains(lacking)) {
        Some((source, (shared, lacking))) => Err(Refusal::new(format!(
            "this looks like a new version of {source}, since it has {shared} of the {} rows that came from there; \
             --replace drops the rows that it lacks, and --append keeps them",
            shared + lacking
        ))),
        None => Ok(()),
    }
}

fn check_group(snapshot: &Snapshot, group: &str) -> Result<(), Refusal> {
    if group.is_empty() || group.len() > GROUP_BYTES {
        return Err(Refusal::new(format!(
            "a group's name takes 1 to {GROUP_BYTES} bytes"
        )));
    }
    if snapshot.flows.named(group).is_some() {
        return Err(Refusal::new(format!(
            "{group} is a run of a flow; choose another --group"
        )));
    }
    Ok(())
}

fn refuse_unanswered(row_template: &RowTemplate<'_>) -> Result<(), Refusal> {
    let unanswered = row_template.unanswered();
    let Some(first) = unanswered.first() else {
        return Ok(());
    };
    Err(Refusal::new(format!(
        "it is an export in which {} had no answer yet, such as row {}, so their prompts would be empty; use --each-of GROUP, which takes each row as it finishes, or delete those rows",
        text::count(unanswered.len(), "row"),
        first.number
    )))
}

fn checked(document: &Document) -> Result<Task, String> {
    if document.size_bytes() > limits::TASK_BYTES {
        return Err(limits::too_large("its task", limits::TASK_BYTES));
    }
    let task = Task::parse("tasks/row.json", &document.to_bytes()).map_err(|flaw| flaw.cause)?;
    if let Some(mistake) = task.holds.first() {
        return Err(mistake.cause.clone());
    }
    if task.input_key.is_none() {
        let why = "its prompt comes out empty; fill the cell in, or put some words in the template. To leave such rows out, add `--set 'when=CONDITION'`";
        return Err(why.to_owned());
    }
    Ok(task)
}

/// Tasks with the same output file would overwrite each other's paid work.
pub(super) fn refuse_shared_outputs<'a>(
    outputs: impl Iterator<Item = &'a QueuePath> + Clone,
) -> Result<(), Refusal> {
    let mut seen = HashSet::new();
    match outputs.clone().find(|output| !seen.insert(output.as_str())) {
        Some(output) => Err(Refusal::new(format!(
            "several rows would write {output}; put {{{{ row_number }}}} in the path"
        ))),
        None => path::check_distinct(outputs).map_err(Refusal::new),
    }
}

impl Known {
    /// Whether the template gives this task when the row has the stray spaces that it had then.
    fn asks_the_same(&self, row_template: &RowTemplate<'_>, index: usize, origin: &Origin) -> bool {
        let table = row_template.table;
        let earlier = |name| self.origin.cells.get(name).cloned().unwrap_or_default();
        let as_it_was = || {
            let row = Row {
                cells: table.columns.iter().map(earlier).collect(),
                ..Row::default()
            };
            checked(&row_template.task_for(&row, index, "row", origin)?)
        };
        table.is_typed && as_it_was().is_ok_and(|task| task.spec == self.spec)
    }
}

impl Members {
    fn of(
        snapshot: &Snapshot,
        group: &str,
        ids: &[String],
        row_template: &RowTemplate<'_>,
    ) -> Self {
        let indexes: HashMap<_, _> = ids.iter().zip(0..).collect();
        let mut members = Self::default();
        let is_wanted = |task: &Task| match task.is_dropped() {
            true => indexes.contains_key(&task.id),
            false => task.group.as_deref() == Some(group),
        };
        for task in snapshot.scan(is_wanted) {
            let Some(origin) = Origin::of(&task) else {
                continue;
            };
            if !task.is_dropped() {
                members.positions.push(origin.position);
                members.conditions.insert(task.text("when"));
            }
            let Some(index) = indexes.get(&task.id) else {
                members.corrections.note(snapshot, &task);
                members.others.push((task.id.clone(), origin));
                continue;
            };
            let answered = task.attempts.last().filter(|_| task.has_answer());
            let spent = answered.and_then(|attempt| attempt.spent.as_ref());
            let known = Known {
                origin,
                spec: task.spec.clone(),
                unlike: row_template.unlike(&task),
                is_answered: task.state.is_success(),
                is_declined: task.is_declined(),
                ran: spent.map(|it| Box::new((it.model.clone(), it.usage))),
            };
            members.known.insert(*index, known);
        }
        members.positions.sort_by(f64::total_cmp);
        members
    }

    /// With `reorders`, the source's rows take the order that they now have in it.
    fn positions_for(&self, row_template: &RowTemplate<'_>, reorders: bool) -> Vec<f64> {
        let in_group = |index| {
            let origin = &self.known.get(&index)?.origin;
            origin.dropped_from.is_none().then_some(origin)
        };
        let rows = 0..row_template.table.rows.len();
        let mut known = Vec::from_iter(rows.map(|index| Some(in_group(index)?.position)));
        let is_own = |index| {
            let source = row_template.source;
            let is_own = |it: &Origin| source.has_had(it) && source.others_with(it).is_empty();
            reorders && in_group(index).is_some_and(is_own)
        };
        let own = known.iter_mut().enumerate().filter(|(at, _)| is_own(*at));
        positions::sort(own.filter_map(|(_, position)| position.as_mut()));
        positions::of(&known, &self.positions)
    }

    /// A row that the group's `when` leaves out would count once it has changed.
    fn refuse_lost_condition(&self, group: &str) -> Result<(), Refusal> {
        match Vec::from_iter(&self.conditions)[..] {
            [Some(when)] if self.positions.len() > 1 => Err(Refusal::new(format!(
                "the group's rows have a condition that this lacks; add --set {} again, or drop it with `gitcrew edit --group {} --unset when`",
                text::shell_quoted(&format!("when={when}")),
                text::shell_quoted(group)
            ))),
            _ => Ok(()),
        }
    }

    /// Adding, dropping or renaming a column changes the id of each row that has a value in it, and those
    /// would be paid for again. That is refused, unless they are few, as with a new column of notes.
    fn refuse_other_columns(&self, table: &Table) -> Result<(), Refusal> {
        let lower = |name: &String| name.to_lowercase();
        let theirs = self
            .others
            .iter()
            .flat_map(|(_, origin)| origin.cells.keys());
        let theirs: indexmap::IndexSet<_> = theirs.map(lower).collect();
        let ours: indexmap::IndexSet<_> = table.columns.iter().map(lower).collect();
        if theirs.is_empty() || theirs == ours {
            return Ok(());
        }
        let is_shared = |(name, _): &(&str, &Cell)| {
            let name = name.to_lowercase();
            theirs.contains(&name) && ours.contains(&name)
        };
        let earlier = self.others.iter().map(|(_, origin)| {
            let cells = origin
                .cells
                .iter()
                .map(|(name, cell)| (name.as_str(), cell));
            each::fingerprint(cells.filter(is_shared), true)
        });
        let earlier: HashSet<_> = earlier.collect();
        let is_old = |(index, row): &(usize, &Row)| {
            !self.known.contains_key(index)
                && earlier.contains(&each::fingerprint(table.cells(row).filter(is_shared), true))
        };
        let again = table.rows.iter().enumerate().filter(is_old).count();
        if again * FEW <= self.known.len() {
            return Ok(());
        }
        let differences = [("adds", &ours - &theirs), ("lacks", &theirs - &ours)];
        let differences = differences.into_iter().filter(|it| !it.1.is_empty());
        let differences = differences.map(|(verb, names)| {
            let names = text::one_line(&Vec::from_iter(names).join("`, `"));
            format!("{verb} `{}`", text::abridge(&names, 300))
        });
        Err(Refusal::new(format!(
            "the group's rows have other columns (the file {}), so {} would be paid for a second time; give the file the old columns, or choose another --group",
            Vec::from_iter(differences).join(", and "),
            text::count(again, "row")
        )))
    }
}
