//! GitHub issues, as `gh issue list --json` prints them.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;
use serde_json::value::RawValue;

use super::json::{Object, about, paragraphs, section};
use super::outline::{self, Entry, Link, Outline, Status};
use super::pattern;
use crate::format::fields;
use crate::format::import::{Closure, Format};

/// How many issues `gh` lists unless it is asked for more.
const DEFAULT_LIMIT: usize = 30;
/// `#12`, `owner/repo#12` or an issue's address.
const REFERENCE: &str =
    r"(?:https?://[^\s/]+/([\w.-]+/[\w.-]+)/(?:issues|pull)/|([\w.-]+/[\w.-]+)?#)([0-9]+)\b";

static ISSUE: LazyLock<Regex> = LazyLock::new(|| pattern(REFERENCE));
static BLOCKERS: LazyLock<Regex> = LazyLock::new(|| {
    let between = r"(?:[\s:*_,&+\[\]-]|and\b|issues?\b|\[x\])*";
    pattern(&format!(
        r"(?i)(not |n't |no longer |un)?(?:blocked[ -]by|depends[ -]on)((?:{between}{REFERENCE}(?: *\([^()\n]*\))?)+)"
    ))
});
/// What a template says in a comment, or an example in a code block, blocks nothing.
static QUOTED: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)<!--.*?-->|```.*?```"));

/// `gh` prints an empty list once every issue is closed.
pub(super) fn is_one(objects: &[Object]) -> bool {
    objects.is_empty()
        || objects
            .iter()
            .any(|it| (it.has("number") || is_on_github(it)) && it.has("title"))
}

fn is_on_github(issue: &Object) -> bool {
    url(issue).is_some_and(|url| ISSUE.is_match(&url))
}

/// An outline for each repository.
pub(super) fn read(objects: &[Object]) -> Result<Vec<Outline>, String> {
    let mut by_repo = IndexMap::<_, Vec<_>>::new();
    for (position, issue) in (1..).zip(objects) {
        let (repo, number) = address(issue).map_err(about("entry", &format!("{position}")))?;
        by_repo.entry(repo).or_default().push((number, issue));
    }
    if by_repo.is_empty() {
        by_repo.insert(None, Vec::new());
    }
    let outlines = by_repo
        .into_iter()
        .map(|(repo, issues)| of_repo(repo, issues));
    let mut outlines = outlines.collect::<Result<Vec<_>, _>>()?;
    outlines[0].notes.extend(notes(objects));
    Ok(outlines)
}

fn of_repo(repo: Option<String>, mut issues: Vec<(u64, &Object)>) -> Result<Outline, String> {
    let mut outline = Outline::new(Format::Github, "gh");
    // `gh` lists the newest first, and the oldest should run first.
    issues.sort_by_key(|(number, _)| *number);
    let mut seen = HashSet::new();
    issues.retain(|(number, issue)| {
        let is_pull = ["pull_request", "headRefName", "isDraft"]
            .iter()
            .any(|key| issue.get(key).is_some())
            || url(issue).is_some_and(|url| url.contains("/pull/"));
        let why = match seen.insert((*number, issue.name("title"))) {
            false => "a second copy of an issue",
            true if is_pull => "a pull request",
            true => return true,
        };
        outline.leave_out(format!("#{number}"), why);
        false
    });
    let mut export = Export {
        repo: repo.as_deref(),
        numbers: issues.iter().map(|(number, _)| *number).collect(),
        parents: HashMap::new(),
    };
    for (number, issue) in &issues {
        let entry = export.entry(*number, issue);
        outline
            .entries
            .push(entry.map_err(about("issue", &format!("#{number}")))?);
    }
    let mut children = HashMap::<u64, f64>::new();
    for parent in export.parents.values() {
        *children.entry(*parent).or_default() += 1.0;
    }
    for ((number, issue), entry) in issues.iter().zip(&mut outline.entries) {
        let parent = export.parents.get(number);
        entry
            .parents
            .extend(parent.map(|it| Link::Key(format!("#{it}"))));
        if open_sub_issues(issue) > Some(children.get(number).copied().unwrap_or(0.0)) {
            entry.hold("it has open sub-issues that the file doesn't show".to_owned());
        }
    }
    outline.scope = repo;
    Ok(outline)
}

/// The issues of one repository that the file has.
struct Export<'a> {
    repo: Option<&'a str>,
    numbers: HashSet<u64>,
    /// By the number of a sub-issue.
    parents: HashMap<u64, u64>,
}

impl Export<'_> {
    fn entry(&mut self, number: u64, issue: &Object) -> Result<Entry, String> {
        let (labels, body) = (labels(issue), issue.text("body"));
        // GitHub's own API gives only their number.
        let comments = issue
            .list("comments")
            .unwrap_or_default()
            .into_iter()
            .map(|it| {
                let author = it
                    .object("author")
                    .map(|it| it.name("login"))
                    .unwrap_or_default();
                format!("{author}: {}", it.text("body"))
            });
        let kind = issue.object("issueType").map(|it| it.word("name"));
        let priorities = labels.iter().filter_map(|label| priority(label));
        let mut entry = Entry {
            key: number.to_string(),
            title: issue.text("title"),
            text: paragraphs([body.clone(), section("Comments", &paragraphs(comments))]),
            url: url(issue),
            priority: priorities.max_by(f64::total_cmp),
            status: status(issue, &labels)?,
            is_epic: kind.as_deref() == Some("epic")
                || labels.iter().any(|it| last_part(it) == "epic"),
            ..Entry::default()
        };
        if let Some(parent) = issue.object("parent") {
            let parent = self.own_number(address(&parent)?);
            self.parents.extend(parent.map(|parent| (number, parent)));
        }
        let mut stated = HashSet::new();
        for (key, noun) in [("blockedBy", "blocker"), ("subIssues", "sub-issue")] {
            let nodes = issue.list(key)?;
            let total = issue
                .object(key)
                .and_then(|it| fields::number(it.get("totalCount")?));
            if total.is_some_and(|total| total > nodes.len() as f64) {
                entry.hold(format!("the file lists only some of its {noun}s"));
            }
            for node in nodes {
                let (repo, other) = address(&node)?;
                stated.insert(other);
                match self.own_number((repo.clone(), other)) {
                    Some(_) if key == "blockedBy" => {
                        entry.after.push(Link::Key(format!("#{other}")))
                    }
                    Some(_) => drop(self.parents.insert(other, number)),
                    None if node.word("state") == "closed" => {}
                    None => entry.hold(format!(
                        "its {noun} {} is open, and isn't part of this backlog",
                        self.name(repo, other)
                    )),
                }
            }
        }
        for (repo, other) in blockers_in(&body) {
            if other == number || stated.contains(&other) {
                continue;
            }
            match self.own_number((repo.clone(), other)) {
                Some(_) => entry.after.push(Link::Key(format!("#{other}"))),
                None => entry.hold(format!(
                    "its text says that it waits for {}, which the file doesn't have",
                    self.name(repo, other)
                )),
            }
        }
        Ok(entry)
    }

    fn is_own(&self, repo: Option<&str>) -> bool {
        match (repo, self.repo) {
            (Some(repo), Some(own)) => repo.eq_ignore_ascii_case(own),
            _ => true,
        }
    }

    /// The number, if the file has that issue.
    fn own_number(&self, (repo, number): (Option<String>, u64)) -> Option<u64> {
        (self.is_own(repo.as_deref()) && self.numbers.contains(&number)).then_some(number)
    }

    fn name(&self, repo: Option<String>, number: u64) -> String {
        let repo = repo.filter(|repo| self.repo != Some(repo));
        format!("{}#{number}", repo.unwrap_or_default())
    }
}

fn open_sub_issues(issue: &Object) -> Option<f64> {
    let summary = issue.object("subIssuesSummary")?;
    let count = |key| fields::number(summary.get(key)?);
    Some(count("total")? - count("completed")?)
}

fn url(issue: &Object) -> Option<String> {
    let mut urls = ["html_url", "url"].into_iter().map(|key| issue.name(key));
    urls.find(|url| !url.is_empty())
}

/// An issue's repository, if its `url` is there, and its number.
fn address(issue: &Object) -> Result<(Option<String>, u64), String> {
    let from_url = url(issue).and_then(|url| references(&url).next());
    let number = issue.name("number").trim_start_matches('#').parse().ok();
    let number = number.or(from_url.as_ref().map(|(_, number)| *number));
    let number = number.ok_or_else(|| issue.mistake("number", "an issue's number"))?;
    Ok((from_url.and_then(|(repo, _)| repo), number))
}

fn references(text: &str) -> impl Iterator<Item = (Option<String>, u64)> {
    ISSUE.captures_iter(text).filter_map(|found| {
        let repo = found
            .get(1)
            .or(found.get(2))
            .map(|it| it.as_str().to_owned());
        Some((repo, found[3].parse().ok()?))
    })
}

/// The issues that `body` names after "blocked by" or "depends on".
fn blockers_in(body: &str) -> Vec<(Option<String>, u64)> {
    let body = QUOTED.replace_all(body, ".");
    let lists = BLOCKERS
        .captures_iter(&body)
        .filter(|found| found.get(1).is_none());
    Vec::from_iter(lists.flat_map(|found| Vec::from_iter(references(&found[2]))))
}

/// The labels' names, in lower case.
fn labels(issue: &Object) -> Vec<String> {
    let labels = issue
        .get("labels")
        .and_then(|raw| serde_json::from_str::<Vec<&RawValue>>(raw.get()).ok());
    let name =
        |raw| Object::of(raw).map_or_else(|| fields::text_or_json(raw), |it| it.name("name"));
    Vec::from_iter(
        labels
            .into_iter()
            .flatten()
            .map(|raw| name(raw).to_lowercase()),
    )
}

/// `in progress` for `status: in-progress`.
fn last_part(label: &str) -> String {
    words(label.rsplit([':', '/']).next().unwrap_or(label)).join(" ")
}

fn words(label: &str) -> Vec<&str> {
    Vec::from_iter(
        label
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty()),
    )
}

/// Reads `p1`, `high`, `prio:p1`, `priority: 2` and `high priority`, but not `effort: high`.
fn priority(label: &str) -> Option<f64> {
    let mut words = words(label);
    let is_named = words
        .extract_if(.., |word| ["priority", "prio", "pri"].contains(word))
        .count()
        > 0;
    match words[..] {
        [word] if is_named && let Ok(rank) = word.parse::<u8>() => {
            Some(outline::priority_of_rank(rank.into()))
        }
        [word] => outline::priority_of_word(word),
        [word, ..] if is_named || word.starts_with('p') => outline::priority_of_word(word),
        _ => None,
    }
}

fn status(issue: &Object, labels: &[String]) -> Result<Status, String> {
    let is_closed = match issue.word("state").as_str() {
        "closed" | "merged" => true,
        "open" => false,
        "" if issue.has("closed") => issue.switch("closed")?,
        "" => issue.get("closedAt").is_some() && !issue.name("closedAt").starts_with("0001-"),
        _ => return Err(issue.mistake("state", "OPEN or CLOSED")),
    };
    if is_closed {
        return Ok(
            match (issue.word("stateReason") + &issue.word("state_reason")).as_str() {
                "not_planned" => Status::Closed(Closure::Cancelled, "not planned".to_owned()),
                "duplicate" => Status::Closed(Closure::Cancelled, "a duplicate".to_owned()),
                _ => Status::done(),
            },
        );
    }
    let says = |label: &String| {
        let why = format!("it has the label \"{label}\"");
        match last_part(label).as_str() {
            "in progress" | "wip" | "doing" | "in review" => Some(Status::Taken(why)),
            "blocked" | "on hold" | "deferred" | "wontfix" => Some(Status::Held(why)),
            _ => None,
        }
    };
    Ok(labels.iter().find_map(says).unwrap_or_default())
}

/// What the command that made the file should have asked for.
fn notes(issues: &[Object]) -> Vec<String> {
    let lacks = |keys: &[&str]| {
        !issues.is_empty() && !issues.iter().any(|it| keys.iter().any(|key| it.has(key)))
    };
    let notes = [
        (
            lacks(&["body"]),
            "the file has no `body`, so each task has only its title; add body to --json",
        ),
        (
            lacks(&["state", "closed", "closedAt"]),
            "the file has no `state`, so every issue counts as open; add state to --json",
        ),
        (
            issues.len() == DEFAULT_LIMIT,
            "the file has 30 issues, which is where gh stops unless you give it --limit",
        ),
    ];
    Vec::from_iter(
        notes
            .into_iter()
            .filter(|(applies, _)| *applies)
            .map(|(_, note)| note.to_owned()),
    )
}
