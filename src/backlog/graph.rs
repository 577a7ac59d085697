//! What an outline comes to: who waits for whom, which items are containers, and what is held.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;
use jiff::Timestamp;
use petgraph::graphmap::DiGraphMap;

use super::json::{paragraphs, section};
use super::outline::{Entry, Link, Outline, Status};
use crate::format::import::{self, Closure, Format, Item};
use crate::format::{limits, text};

const TITLE_BYTES: usize = 200;

/// An outline's entries, with their links as indexes.
pub(super) struct Graph<'a> {
    format: Format,
    entries: &'a [Entry],
    by_key: HashMap<String, Vec<usize>>,
    nodes: Vec<Node>,
    edges: usize,
}

#[derive(Clone, Default)]
struct Node {
    after: IndexSet<usize>,
    parents: Vec<usize>,
    children: Vec<usize>,
    /// Why neither it nor its children may start.
    hold: Option<String>,
    /// The ancestor that the hold comes from.
    held_with: Option<usize>,
    priority: Option<f64>,
    not_before: Option<Timestamp>,
}

impl<'a> Graph<'a> {
    pub(super) fn of(outline: &'a Outline) -> Result<Self, String> {
        let mut graph = Self::link(outline)?;
        for at in graph.parents_first()? {
            graph.inherit(at)?;
        }
        graph.break_cycles();
        Ok(graph)
    }

    fn link(outline: &'a Outline) -> Result<Self, String> {
        let mut graph = Self {
            format: outline.format,
            entries: &outline.entries,
            by_key: HashMap::new(),
            nodes: vec![Node::default(); outline.entries.len()],
            edges: 0,
        };
        for (at, entry) in outline.entries.iter().enumerate() {
            graph
                .by_key
                .entry(graph.plain(&entry.key))
                .or_default()
                .push(at);
        }
        for (at, entry) in outline.entries.iter().enumerate() {
            if !entry.is_deleted() {
                graph.nodes[at] = graph.node(entry);
                graph.count(graph.nodes[at].after.len())?;
            }
        }
        Ok(graph)
    }

    fn node(&self, entry: &Entry) -> Node {
        let mut node = Node {
            priority: entry.priority,
            not_before: entry.not_before,
            ..Node::default()
        };
        let (mut missing, mut unclear) = (Vec::new(), Vec::new());
        for link in &entry.after {
            let targets = self.targets(link);
            match (link, targets.len()) {
                (Link::Key(key), 0) => missing.push(text::head(key, 80)),
                // Other sources have no rule for that, and waiting for all of them is safe.
                (Link::Key(key), 2..) if self.format == Format::BacklogMd => {
                    unclear.push(text::head(key, 80))
                }
                _ => node
                    .after
                    .extend(targets.iter().filter(|it| !self.entries[**it].is_deleted())),
            }
        }
        let parents = entry
            .parents
            .iter()
            .filter_map(|link| self.targets(link).first().copied());
        let parents =
            IndexSet::<_>::from_iter(parents.filter(|it| !self.entries[*it].is_deleted()));
        node.parents = parents.into_iter().collect();
        let list = |keys: &[&str]| text::abridge(&keys.join(", "), 300);
        node.hold = match &entry.status {
            Status::Held(why) => Some(why.clone()),
            _ if !missing.is_empty() => Some(format!(
                "it depends on {}, which the source doesn't have",
                list(&missing)
            )),
            _ if !unclear.is_empty() => Some(format!(
                "it depends on {}, which is the id of several items",
                list(&unclear)
            )),
            _ => None,
        };
        node
    }

    fn targets<'b>(&'b self, link: &'b Link) -> &'b [usize] {
        match link {
            Link::At(at) => std::slice::from_ref(at),
            Link::Key(key) => self.by_key.get(&self.plain(key)).map_or(&[], Vec::as_slice),
        }
    }

    /// A key as the source compares it.
    fn plain(&self, key: &str) -> String {
        match self.format {
            Format::BacklogMd => super::backlog_md::plain_id(key),
            Format::Github => key.trim_start_matches('#').to_owned(),
            _ => key.to_owned(),
        }
    }

    fn count(&mut self, edges: usize) -> Result<(), String> {
        self.edges += edges;
        match self.edges > limits::DEPENDENCIES {
            true => Err(format!(
                "it has more dependencies than the limit of {}",
                limits::DEPENDENCIES
            )),
            false => Ok(()),
        }
    }

    /// Fills in each node's children, and returns the indexes with every parent before its children.
    fn parents_first(&mut self) -> Result<Vec<usize>, String> {
        let mut family = DiGraphMap::<usize, ()>::new();
        for (at, node) in self.nodes.iter().enumerate() {
            family.add_node(at);
            family.extend(node.parents.iter().map(|parent| (at, *parent)));
        }
        let knots = petgraph::algo::kosaraju_scc(&family);
        let mut depths = vec![0; self.nodes.len()];
        for knot in &knots {
            let members = HashSet::<&usize>::from_iter(knot);
            for at in knot {
                let node = &mut self.nodes[*at];
                if node
                    .parents
                    .extract_if(.., |it| members.contains(it))
                    .count()
                    > 0
                {
                    node.hold = Some("it is its own ancestor at the source".to_owned());
                }
                depths[*at] = node
                    .parents
                    .iter()
                    .map(|it| depths[*it] + 1)
                    .max()
                    .unwrap_or(0);
                if depths[*at] > limits::NESTING {
                    return Err(format!(
                        "its items are nested deeper than the limit of {}",
                        limits::NESTING
                    ));
                }
            }
        }
        for at in 0..self.nodes.len() {
            for parent in self.nodes[at].parents.clone() {
                self.nodes[parent].children.push(at);
            }
        }
        Ok(knots.concat())
    }

    /// A parent is never run, so whatever keeps it back must keep its children back.
    fn inherit(&mut self, at: usize) -> Result<(), String> {
        for parent in self.nodes[at].parents.clone() {
            let priority = self.nodes[at].priority.or(self.nodes[parent].priority);
            self.nodes[at].priority = priority;
            // There, a parent has no say in whether its child is ready.
            if self.format == Format::BacklogMd || !self.is_open(parent) || !self.is_open(at) {
                continue;
            }
            let above = &self.nodes[parent];
            let outside = |other: &usize| !self.ancestors(*other).any(|it| it == parent);
            let after = Vec::from_iter(above.after.iter().copied().filter(outside));
            let (hold, held_with) = (above.hold.clone(), above.held_with.or(Some(parent)));
            let not_before = above.not_before;
            self.count(above.after.len())?;
            let node = &mut self.nodes[at];
            node.after.extend(after);
            node.not_before = node.not_before.max(not_before);
            if node.hold.is_none() && hold.is_some() {
                (node.hold, node.held_with) = (hold, held_with);
            }
        }
        Ok(())
    }

    /// Holds the open items that wait for each other, since none of them would ever be ready.
    fn break_cycles(&mut self) {
        let mut waits = DiGraphMap::<usize, ()>::new();
        for (at, node) in self
            .nodes
            .iter()
            .enumerate()
            .filter(|(at, _)| self.is_open(*at))
        {
            let earlier = node.after.iter().chain(&node.children);
            waits.extend(earlier.filter(|it| self.is_open(**it)).map(|it| (at, *it)));
        }
        for knot in petgraph::algo::kosaraju_scc(&waits) {
            let members = HashSet::<&usize>::from_iter(&knot);
            for at in &knot {
                let Some(other) = self.nodes[*at].after.iter().find(|it| members.contains(it))
                else {
                    continue;
                };
                let why = match other == at {
                    true => "it depends on itself".to_owned(),
                    false => format!("it and {} wait for each other", self.label(*other)),
                };
                let node = &mut self.nodes[*at];
                node.after.retain(|it| !members.contains(it));
                node.hold.get_or_insert(why);
            }
        }
    }

    pub(super) fn item(&self, at: usize) -> Item {
        let (entry, node) = (&self.entries[at], &self.nodes[at]);
        let has_open_child = node.children.iter().any(|child| self.is_open(*child));
        let is_container = has_open_child || (entry.is_epic && !node.children.is_empty());
        let hold = match (&entry.status, &node.hold, node.held_with) {
            (Status::Closed(..), ..) => None,
            (Status::Taken(why), ..) if !is_container => Some(why.clone()),
            (_, Some(why), Some(above)) => Some(format!(
                "it is part of {}, which is held: {why}",
                self.label(above)
            )),
            (_, Some(why), None) => Some(why.clone()),
            _ if entry.is_epic && !is_container => {
                Some("it is an epic with no children yet".to_owned())
            }
            _ if entry.title.trim().is_empty() && entry.text.is_empty() => {
                Some("it has no title and no text".to_owned())
            }
            _ => None,
        };
        let closed = match &entry.status {
            Status::Closed(closure, words) => Some((*closure, ending(*closure, words))),
            _ => None,
        };
        let mut wording = [&entry.title, &entry.text, &entry.key].into_iter();
        let title = wording
            .find_map(|it| it.trim().lines().next())
            .unwrap_or_default();
        Item {
            key: entry.key.clone(),
            title: match title.len() > TITLE_BYTES {
                true => format!("{}…", text::head(title, TITLE_BYTES - "…".len()).trim_end()),
                false => title.to_owned(),
            },
            input: Some(self.input(at))
                .filter(|it| !it.is_empty())
                .unwrap_or_else(|| title.to_owned()),
            text_hash: (!entry.text.is_empty()).then(|| import::digest(&entry.text)),
            url: entry.url.clone(),
            priority: node.priority,
            not_before: node.not_before,
            closed,
            hold,
            after: node.after.iter().copied().collect(),
            children: node.children.clone(),
            parent: node.parents.first().copied(),
            is_container,
        }
    }

    /// The item's own words, and then its ancestors', which nobody else is going to read.
    fn input(&self, at: usize) -> String {
        let entry = &self.entries[at];
        let mut parts = vec![entry.title.trim().to_owned(), entry.text.clone()];
        if self.is_open(at) {
            for above in self.ancestors(at).map(|it| &self.entries[it]) {
                let words = paragraphs([above.title.clone(), above.text.clone()]);
                parts.push(section(
                    "For context: the larger item that this task is one part of",
                    &words,
                ));
            }
            let context = paragraphs(entry.context.iter().map(ToString::to_string));
            parts.push(section(
                "For context: where the plan has this task",
                &context,
            ));
        }
        paragraphs(parts)
    }

    fn ancestors(&self, at: usize) -> impl Iterator<Item = usize> {
        let parent = |at: &usize| self.nodes[*at].parents.first().copied();
        std::iter::successors(parent(&at), parent)
    }

    /// The open items that name a parent which the source doesn't have.
    pub(super) fn orphans(&self) -> Vec<String> {
        let is_orphan = |at: &usize| {
            let mut parents = self.entries[*at].parents.iter();
            self.is_open(*at) && parents.any(|link| self.targets(link).is_empty())
        };
        let orphans = (0..self.entries.len()).filter(is_orphan);
        Vec::from_iter(orphans.map(|at| self.label(at)))
    }

    pub(super) fn repeated_keys(&self) -> Vec<String> {
        let repeated = self.by_key.values().filter(|all| all.len() > 1);
        let mut firsts = Vec::from_iter(repeated.map(|all| all[0]));
        firsts.sort_unstable();
        Vec::from_iter(firsts.into_iter().map(|at| self.label(at)))
    }

    fn is_open(&self, at: usize) -> bool {
        !self.entries[at].status.is_closed()
    }

    fn label(&self, at: usize) -> String {
        self.entries[at].label(self.format)
    }
}

/// What stands in for the result of a closed item.
fn ending(closure: Closure, words: &str) -> String {
    let what = match closure {
        Closure::Done => "Finished",
        Closure::Cancelled => "Cancelled",
        Closure::Deleted => "Deleted",
    };
    match words {
        "" => format!("{what} at the source."),
        words => format!(
            "{what} at the source: {}",
            text::abridge(words, limits::INLINE_RESULT_BYTES / 2)
        ),
    }
}
