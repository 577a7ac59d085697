//! One version of one folder of the archive. Its sealed files are read on first use.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use sha1::Digest;

use super::archive::{self, Label};
use super::path;
use super::record::State;
use super::task::Task;
use super::tree::{BlobId, Changed};

/// Reads a shard's files from the store. The content never changes, so the rules stay pure.
///
/// `None` means that the store is damaged. The store then builds no commit until it has been
/// repaired, and hands out every shard anew.
pub(crate) trait ShardSource: Send + Sync {
    fn files(&self) -> Option<Vec<(String, BlobId)>>;

    fn read(&self, blobs: Vec<BlobId>) -> Option<Vec<Arc<[u8]>>>;

    /// The tags that were last [kept](Self::keep) for this folder, and whether they are of this version of it.
    fn kept_tags(&self) -> Option<(Vec<Tag>, bool)> {
        None
    }

    /// Saves a later process from listing the shard and reading its files to find a group's. It may do nothing.
    fn keep(&self, _tags: &[Tag], _sealed: Vec<(&str, BlobId)>) {}
}

/// Says which group the task in one sealed file is in.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tag {
    /// The start of the file's blob id.
    pub(crate) blob: u64,
    /// An even hash of the group's name, plus one if the task is a [member](Task::member_of). Zero for no group.
    pub(crate) group: u64,
}

/// A shard as a commit left it.
#[derive(Clone, Debug)]
pub(crate) struct ShardUpdate {
    pub(crate) folder: String,
    /// `None` if the folder is gone.
    pub(crate) shard: Option<Arc<Shard>>,
    /// Every file in it that isn't sealed.
    pub(crate) loose: Vec<Changed>,
}

/// A summary of a shard's sealed files, usable without opening the shard. Small enough to cache.
#[derive(Clone, Debug, Default)]
pub(crate) struct Census {
    /// Sorted. For each file that no later generation shadows: its stem's hash, times four, plus
    /// its state's place in [`State::FINISHED`].
    pub(crate) marks: Vec<u64>,
    pub(crate) files: usize,
}

pub(crate) struct Shard {
    pub(crate) census: Arc<Census>,
    source: Arc<dyn ShardSource>,
    /// Sorted by stem.
    slots: Arc<OnceLock<Vec<Slot>>>,
    /// One for each slot.
    tags: Arc<OnceLock<Vec<Tag>>>,
    /// One for each slot, filled as it is read.
    tasks: OnceLock<Vec<OnceLock<Option<Arc<Task>>>>>,
}

struct Slot {
    file: Box<str>,
    blob: BlobId,
    place: u32,
    /// Where the stem stands in `file`.
    stem: Range<u32>,
}

impl Census {
    pub(crate) fn of(labels: &[Label<'_>]) -> Self {
        let mut latest = HashMap::<&str, u32>::new();
        for label in labels {
            let generation = latest.entry(label.stem).or_default();
            *generation = label.generation.max(*generation);
        }
        let mark = |label: &Label<'_>| {
            let place = State::FINISHED.iter().position(|end| *end == label.state);
            first_mark(label.stem) + place.unwrap_or(0) as u64
        };
        let shown = labels
            .iter()
            .filter(|label| label.generation == latest[label.stem]);
        let mut marks: Vec<_> = shown.map(mark).collect();
        marks.sort_unstable();
        Self {
            marks,
            files: labels.len(),
        }
    }

    /// The census of both sets of files, unless a file of one may shadow a file of the other.
    pub(crate) fn joined(&self, other: &Self) -> Option<Self> {
        let is_new = |mark: &u64| self.states_from(mark & !3).next().is_none();
        other.marks.iter().all(is_new).then(|| {
            let mut marks = [&self.marks[..], &other.marks].concat();
            marks.sort();
            let files = self.files + other.files;
            Self { marks, files }
        })
    }

    pub(crate) fn len(&self) -> usize {
        self.marks.len()
    }

    pub(crate) fn states(&self) -> impl Iterator<Item = State> {
        self.marks.iter().map(state)
    }

    /// The states of the tasks with this stem.
    pub(crate) fn states_of(&self, stem: &str) -> impl Iterator<Item = State> {
        self.states_from(first_mark(stem))
    }

    fn states_from(&self, first: u64) -> impl Iterator<Item = State> {
        let from = &self.marks[self.marks.partition_point(|mark| *mark < first)..];
        from.iter()
            .take_while(move |mark| **mark < first + 4)
            .map(state)
    }
}

fn first_mark(stem: &str) -> u64 {
    let hash = sha1::Sha1::digest(stem);
    hash[..5]
        .iter()
        .fold(0, |mark, byte| mark << 8 | u64::from(*byte))
        * 4
}

fn group_hash(group: &str) -> u64 {
    start_of(&sha1::Sha1::digest(group)) & !1
}

fn start_of(hash: &[u8]) -> u64 {
    hash[..8]
        .iter()
        .fold(0, |start, byte| start << 8 | u64::from(*byte))
}

fn state(mark: &u64) -> State {
    State::FINISHED[(mark % 4) as usize]
}

impl Shard {
    pub(crate) fn new(census: Arc<Census>, source: impl ShardSource + 'static) -> Arc<Self> {
        Arc::new(Self {
            census,
            source: Arc::new(source),
            slots: Arc::default(),
            tags: Arc::default(),
            tasks: OnceLock::new(),
        })
    }

    /// A copy that holds no task yet, and keeps those that it reads to itself.
    pub(crate) fn afresh(&self) -> Arc<Self> {
        Arc::new(Self {
            census: self.census.clone(),
            source: self.source.clone(),
            slots: self.slots.clone(),
            tags: self.tags.clone(),
            tasks: OnceLock::new(),
        })
    }

    /// Whether this is `other`, or a [copy](Self::afresh) of it.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.slots, &other.slots)
    }

    /// The names of the sealed files that no later generation shadows.
    pub(crate) fn latest(&self) -> impl Iterator<Item = &str> {
        let generation = |slot: &Slot| archive::generation(&slot.file);
        let stems = self.slots().chunk_by(|a, b| a.stem() == b.stem());
        stems.flat_map(move |slots| {
            let latest = slots.iter().map(generation).max();
            let is_latest = move |slot: &&Slot| Some(generation(slot)) == latest;
            slots.iter().filter(is_latest).map(|slot| &*slot.file)
        })
    }

    /// The tasks in those of `files` that are sealed here, read all at once.
    pub(crate) fn tasks_in<'a>(&self, files: impl Iterator<Item = &'a str>) -> Vec<&Arc<Task>> {
        self.load(files.filter_map(|file| self.slot(file)).collect())
    }

    pub(crate) fn blob(&self, file: &str) -> Option<BlobId> {
        Some(self.slot(file)?.blob)
    }

    pub(crate) fn task(&self, file: &str) -> Option<&Arc<Task>> {
        self.load(self.slot(file).into_iter().collect()).pop()
    }

    /// Every generation of `id`.
    pub(crate) fn named(&self, id: &str) -> Vec<&Arc<Task>> {
        let stem = path::file_stem_for(id);
        if self.census.states_of(&stem).next().is_none() {
            return Vec::new();
        }
        let mut tasks = self.load(self.with_stem(&stem).collect());
        tasks.retain(|task| task.id == id);
        tasks
    }

    /// Every generation of the tasks that are in one of `states`.
    pub(crate) fn tasks(&self, states: &[State]) -> Vec<&Arc<Task>> {
        if !self.census.states().any(|state| states.contains(&state)) {
            return Vec::new();
        }
        let is_wanted =
            |slot: &&Slot| Label::of(&slot.file).is_some_and(|label| states.contains(&label.state));
        self.load(self.slots().iter().filter(is_wanted).collect())
    }

    /// Every generation of the tasks of `group` that are in one of `states`.
    pub(crate) fn tasks_of(&self, group: &str, states: &[State]) -> Vec<&Arc<Task>> {
        let is_wanted =
            |slot: &&Slot| Label::of(&slot.file).is_some_and(|label| states.contains(&label.state));
        self.load(
            self.in_group(group)
                .map(|(slot, _)| slot)
                .filter(is_wanted)
                .collect(),
        )
    }

    /// The sealed tasks of `group`, or all, read afresh and not kept. Each comes with whether its stem has other
    /// generations.
    pub(crate) fn scan(&self, group: Option<&str>) -> impl Iterator<Item = (Task, bool)> + use<'_> {
        let slots = match group {
            Some(group) => Vec::from_iter(self.in_group(group).map(|(slot, _)| slot)),
            None => Vec::from_iter(self.slots()),
        };
        let contents = self.read(&slots).into_iter().flatten();
        slots.into_iter().zip(contents).filter_map(|(slot, bytes)| {
            let has_others = self.with_stem(slot.stem()).nth(1).is_some();
            Some((Task::parse(&slot.file, &bytes).ok()?, has_others))
        })
    }

    /// Each sealed file whose task is a [member](Task::member_of) of `group`, with its state.
    pub(crate) fn members(&self, group: &str) -> impl Iterator<Item = (&str, State)> + use<'_> {
        let members = self.in_group(group).filter(|(_, is_member)| *is_member);
        members.filter_map(|(slot, _)| Some((&*slot.file, Label::of(&slot.file)?.state)))
    }

    /// The shard is opened only if it has a task of `group`. Each slot comes with whether its task is a member.
    fn in_group(&self, group: &str) -> impl Iterator<Item = (&Slot, bool)> + use<'_> {
        let hash = group_hash(group);
        let tags = self
            .tags()
            .iter()
            .enumerate()
            .filter(move |(_, tag)| tag.group & !1 == hash);
        tags.filter_map(|(at, tag)| Some((self.slots().get(at)?, tag.group & 1 == 1)))
    }

    /// Only the files that no earlier version of the shard had are read.
    fn tags(&self) -> &[Tag] {
        self.tags.get_or_init(|| {
            let (kept, is_current) = self.source.kept_tags().unwrap_or_default();
            if is_current && kept.len() == self.census.files {
                return kept;
            }
            let mut groups =
                HashMap::<_, _>::from_iter(kept.iter().map(|tag| (tag.blob, tag.group)));
            let (slots, blob) = (self.slots(), |slot: &Slot| start_of(&slot.blob.0));
            let new = Vec::from_iter(
                slots
                    .iter()
                    .filter(|slot| !groups.contains_key(&blob(slot))),
            );
            let Some(contents) = self.read(&new) else {
                return Vec::new();
            };
            for (slot, bytes) in new.into_iter().zip(contents) {
                let task = Task::parse(&slot.file, &bytes).ok();
                let group = task.and_then(|it| {
                    Some(group_hash(it.group.as_ref()?) | u64::from(it.member_of().is_some()))
                });
                groups.insert(blob(slot), group.unwrap_or(0));
            }
            let tag = |slot: &Slot| Tag {
                blob: blob(slot),
                group: groups[&blob(slot)],
            };
            let tags = Vec::from_iter(slots.iter().map(tag));
            let files = slots.iter().map(|slot| (&*slot.file, slot.blob));
            self.source.keep(&tags, files.collect());
            tags
        })
    }

    fn read(&self, slots: &[&Slot]) -> Option<Vec<Arc<[u8]>>> {
        if slots.is_empty() {
            return Some(Vec::new());
        }
        self.source
            .read(slots.iter().map(|slot| slot.blob).collect())
    }

    fn slot(&self, file: &str) -> Option<&Slot> {
        self.with_stem(Label::of(file)?.stem)
            .find(|slot| &*slot.file == file)
    }

    fn with_stem(&self, stem: &str) -> impl Iterator<Item = &Slot> {
        let is_here = self.census.states_of(stem).next().is_some();
        let slots = if is_here { self.slots() } else { &[] };
        let from = &slots[slots.partition_point(|slot| slot.stem() < stem)..];
        from.iter().take_while(move |slot| slot.stem() == stem)
    }

    fn slots(&self) -> &[Slot] {
        self.slots.get_or_init(|| {
            let files = self.source.files().unwrap_or_default();
            let are_all_sealed = files.len() == self.census.files;
            let mut slots: Vec<_> = files
                .into_iter()
                .filter(|(file, blob)| are_all_sealed || archive::sealed(file, *blob).is_some())
                .map(|(file, blob)| Slot::new(file, blob))
                .collect();
            slots.sort_by(|a, b| a.stem().cmp(b.stem()));
            for (place, slot) in (0..).zip(&mut slots) {
                slot.place = place;
            }
            slots
        })
    }

    fn load(&self, slots: Vec<&Slot>) -> Vec<&Arc<Task>> {
        let cell = |slot: &Slot| {
            let cells = || vec![OnceLock::new(); self.slots().len()];
            &self.tasks.get_or_init(cells)[slot.place as usize]
        };
        let mut unread = slots.clone();
        unread.retain(|slot| cell(slot).get().is_none());
        for (slot, bytes) in unread.iter().zip(self.read(&unread).into_iter().flatten()) {
            let _ = cell(slot).set(Task::parse(&slot.file, &bytes).ok().map(Arc::new));
        }
        slots
            .into_iter()
            .filter_map(|slot| cell(slot).get()?.as_ref())
            .collect()
    }
}

impl Slot {
    fn new(file: String, blob: BlobId) -> Self {
        let start = file.rfind('/').map_or(0, |slash| slash + 1);
        let end = start + Label::of(&file).map_or(0, |label| label.stem.len());
        Self {
            file: file.into(),
            blob,
            place: 0,
            stem: start as u32..end as u32,
        }
    }

    fn stem(&self) -> &str {
        &self.file[self.stem.start as usize..self.stem.end as usize]
    }
}

impl fmt::Debug for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shard")
            .field("files", &self.census.files)
            .finish_non_exhaustive()
    }
}
