//! Tells which earlier import a backlog continues, and which task each of its items already has.
//!
//! Ids alone can't: they repeat across files and within one, and some tools renumber them.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::hash::Hash;
use std::sync::Arc;

use crate::format::import::{self, Backlog, Format, Item, Record};
use crate::format::task::Task;
use crate::rules::snapshot::Snapshot;

/// Reworded lines of a checklist are looked for among at most this many pairs.
const MOST_PAIRS: usize = 2_500;

/// A task that an earlier import made.
pub(super) struct Known {
    pub(super) task: Arc<Task>,
    pub(super) record: Record,
}

/// Every imported task, oldest first, by the name of its backlog. This reads the whole archive.
pub(super) fn known(snapshot: &Snapshot) -> BTreeMap<String, Vec<Known>> {
    let mut tasks = Vec::from_iter(snapshot.scan(|task| task.imported.is_some()));
    tasks.sort_by(|a, b| a.cmp_in_group(b));
    let mut known = BTreeMap::<_, Vec<_>>::new();
    for task in tasks {
        if let Some(record) = Record::of(&task) {
            let tasks = known.entry(record.backlog.clone()).or_default();
            tasks.push(Known { task, record });
        }
    }
    known
}

/// The name of the earlier import that `backlog` continues.
pub(super) fn continued<'a>(
    known: &'a BTreeMap<String, Vec<Known>>,
    backlog: &Backlog,
) -> Option<&'a String> {
    let fitting = known.iter().filter_map(|(name, tasks)| {
        let likeness = likeness(tasks, backlog)?;
        Some((likeness, name))
    });
    fitting.max().map(|(_, name)| name)
}

/// `None` if `tasks` are from another backlog. Otherwise, how many items they agree on, and whether
/// they came from the same place.
fn likeness(tasks: &[Known], backlog: &Backlog) -> Option<(usize, bool)> {
    let format = backlog.format;
    let mut scopes = tasks.iter().filter_map(|it| it.record.scope.as_ref());
    let scopes = scopes.next().zip(backlog.scope.as_ref());
    if tasks[0].record.format != format || scopes.is_some_and(|(a, b)| !a.eq_ignore_ascii_case(b)) {
        return None;
    }
    let (shared, agreeing) = overlap(tasks, backlog);
    let is_piped = backlog.file == "-";
    let is_same_place = !is_piped && tasks.iter().any(|it| it.record.place == backlog.place);
    let has_file = |file: &str| tasks.iter().any(|it| it.record.file == file);
    let is_same = match format {
        // An issue's address is proof.
        Format::Github if scopes.is_some() => true,
        // Unless the file was replaced with another plan, whose ids start over.
        _ if is_same_place => agreeing > 0 || shared < 2,
        Format::Checklist => {
            (is_piped || has_file("-") || has_file(&backlog.file))
                && agreeing * 2 > tasks.len().min(backlog.items.len())
        }
        // The next export may have none of the last one's items.
        _ if format.is_export() && shared == 0 => is_piped && has_file("-"),
        _ if format.is_export() => agreeing * 2 >= shared,
        // Two projects' plans may well have the same titles.
        _ => agreeing * 2 > shared && (has_file(&backlog.file) || has_twin(tasks, backlog)),
    };
    is_same.then_some((agreeing, is_same_place))
}

/// Whether some item has both the title and the text of one of `tasks`.
fn has_twin(tasks: &[Known], backlog: &Backlog) -> bool {
    let records = tasks.iter().map(|it| &it.record);
    let wordings =
        HashSet::<_>::from_iter(records.map(|it| (it.fields.get("title"), &it.text_hash)));
    let is_twin =
        |item: &Item| wordings.contains(&(Some(&import::digest(&item.title)), &item.text_hash));
    backlog.items.iter().any(is_twin)
}

/// How many items have the key of one of `tasks`, and how many have such a task's title or text.
fn overlap(tasks: &[Known], backlog: &Backlog) -> (usize, usize) {
    let bare = |key| backlog.format.without_prefix(key);
    let keys = HashSet::<&str>::from_iter(tasks.iter().map(|it| bare(&it.record.id)));
    let any_key = |key| Some(bare(key)).filter(|_| !backlog.format.renumbers());
    let mut wordings = HashSet::new();
    for Known { record, .. } in tasks {
        let title = record.fields.get("title");
        wordings.extend(title.map(|title| (any_key(&record.id), title)));
        wordings.extend((record.text_hash.as_ref()).map(|text| (Some(bare(&record.id)), text)));
    }
    let (mut shared, mut agreeing) = (0, 0);
    for item in &backlog.items {
        let has_text = |text| wordings.contains(&(Some(bare(&item.key)), text));
        shared += usize::from(keys.contains(bare(&item.key)));
        agreeing += usize::from(
            wordings.contains(&(any_key(&item.key), &import::digest(&item.title)))
                || item.text_hash.as_ref().is_some_and(has_text),
        );
    }
    (shared, agreeing)
}

/// For each item, the index of its task in `tasks`.
pub(super) fn pair(tasks: &[Known], backlog: &Backlog) -> Vec<Option<usize>> {
    let items = &backlog.items;
    let mut pairs = Pairs {
        of_item: vec![None; items.len()],
        is_taken: vec![false; tasks.len()],
    };
    if tasks.is_empty() {
        return pairs.of_item;
    }
    let titles = Vec::from_iter(items.iter().map(|item| import::digest(&item.title)));
    let new = |at: usize| (&items[at].key, Some(&titles[at]), &items[at].text_hash);
    let old = |at: usize| {
        let record = &tasks[at].record;
        (&record.id, record.fields.get("title"), &record.text_hash)
    };
    pairs.join(old, new, |all| all);
    pairs.join(old, new, |(key, title, _)| (key, title));
    pairs.join(old, new, |(key, title, _)| {
        (backlog.format.without_prefix(key), title)
    });
    if backlog.format.renumbers() {
        pairs.join(old, new, |(_, title, text)| (title, text));
    }
    if backlog.format == Format::Checklist {
        pairs.join(old, new, |(_, title, _)| title);
        pairs.join_reworded(tasks, items);
    }
    pairs.join(old, new, |(key, _, text)| (key, text));
    pairs.join(old, new, |(key, _, _)| key);
    pairs.of_item
}

/// Hands each task whose item has moved to another of the backlogs, as between Task Master's tags, over to that one.
pub(super) fn follow_moves(tasks: &mut [Vec<Known>], backlogs: &[Backlog]) {
    if backlogs.len() < 2 || backlogs[0].format != Format::TaskMaster {
        return;
    }
    let (mut arrivals, mut is_paired) = (HashMap::new(), Vec::new());
    for (at, backlog) in backlogs.iter().enumerate() {
        let pairs = pair(&tasks[at], backlog);
        for (item, _) in backlog.items.iter().zip(&pairs).filter(|it| it.1.is_none()) {
            arrivals.insert(
                (Some(import::digest(&item.title)), item.text_hash.clone()),
                at,
            );
        }
        is_paired.push(HashSet::<usize>::from_iter(pairs.into_iter().flatten()));
    }
    let mut moved = Vec::new();
    for (own, is_paired) in tasks.iter_mut().zip(is_paired) {
        for (at, known) in std::mem::take(own).into_iter().enumerate() {
            let wording = (
                known.record.fields.get("title").cloned(),
                known.record.text_hash.clone(),
            );
            match (!is_paired.contains(&at))
                .then(|| arrivals.remove(&wording))
                .flatten()
            {
                Some(to) => moved.push((to, known)),
                None => own.push(known),
            }
        }
    }
    moved
        .into_iter()
        .for_each(|(to, known)| tasks[to].push(known));
}

struct Pairs {
    of_item: Vec<Option<usize>>,
    /// For each task.
    is_taken: Vec<bool>,
}

impl Pairs {
    /// Pairs the tasks and the items that are left and agree in `part`, in their order.
    fn join<T, K: Hash + Eq>(
        &mut self,
        of_task: impl Fn(usize) -> T,
        of_item: impl Fn(usize) -> T,
        part: impl Fn(T) -> K,
    ) {
        let mut left = HashMap::<K, VecDeque<usize>>::new();
        for task in self.tasks_left() {
            left.entry(part(of_task(task))).or_default().push_back(task);
        }
        for item in self.items_left() {
            let alike = left.get_mut(&part(of_item(item)));
            if let Some(task) = alike.and_then(VecDeque::pop_front) {
                self.set(item, task);
            }
        }
    }

    /// A line of a checklist has no id, and must not be done again because a typo in it was fixed.
    fn join_reworded(&mut self, tasks: &[Known], items: &[Item]) {
        let (tasks_left, items_left) = (self.tasks_left(), self.items_left());
        if tasks_left.len() * items_left.len() > MOST_PAIRS {
            return;
        }
        for item in items_left {
            let is_alike = |task: &&usize| {
                let title = tasks[**task].task.title.as_deref().unwrap_or_default();
                !self.is_taken[**task] && is_reworded(title, &items[item].title)
            };
            if let Some(task) = tasks_left.iter().find(is_alike) {
                self.set(item, *task);
            }
        }
    }

    fn tasks_left(&self) -> Vec<usize> {
        Vec::from_iter((0..self.is_taken.len()).filter(|at| !self.is_taken[*at]))
    }

    fn items_left(&self) -> Vec<usize> {
        Vec::from_iter((0..self.of_item.len()).filter(|at| self.of_item[*at].is_none()))
    }

    fn set(&mut self, item: usize, task: usize) {
        self.of_item[item] = Some(task);
        self.is_taken[task] = true;
    }
}

/// Whether `new` is `old` with a typo fixed, a remark added, or a few words more or less. Another number makes another item.
fn is_reworded(old: &str, new: &str) -> bool {
    let (old, new) = (old.to_lowercase(), new.to_lowercase());
    let is_remark = |rest: &str| {
        rest.trim_start()
            .starts_with(|c: char| !c.is_alphanumeric())
    };
    let digits = |text: &str| String::from_iter(text.chars().filter(|c| c.is_numeric()));
    let allowed = (old.chars().count() / 10).min(2);
    let is_close = || {
        strsim::osa_distance(&old, &new) <= allowed
            || is_most_of(&old, &new)
            || is_most_of(&new, &old)
    };
    new.strip_prefix(&format!("{old} ")).is_some_and(is_remark)
        || (digits(&old) == digits(&new) && is_close())
}

/// Whether the words of `part` are, in their order, at least two thirds of those of `whole`.
fn is_most_of(part: &str, whole: &str) -> bool {
    let (part, whole) = (
        Vec::from_iter(import::words(part)),
        Vec::from_iter(import::words(whole)),
    );
    let mut rest = whole.iter();
    part.len() * 3 >= whole.len().max(5) * 2 && part.iter().all(|word| rest.any(|it| it == word))
}
