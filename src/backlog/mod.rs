//! Reads the backlogs of other tools, and tells their formats apart. Nothing in one is ever run.

mod backlog_md;
mod beads;
mod boxes;
mod checklist;
mod files;
mod github;
mod graph;
mod json;
mod outline;
mod ralph;
mod spec_kit;
mod task_master;
#[cfg(test)]
mod tests;

use std::path::Path;

use crate::format::import::{Backlog, Format};
use crate::format::{document, path};
use files::Found;
use json::Object;
use outline::Outline;

const FORMATS: &str = "\
`import` reads:
  Beads                .beads/issues.jsonl, or the output of `bd export`
  Task Master          .taskmaster/tasks/tasks.json
  Backlog.md           its folder, backlog/
  Spec Kit             specs/NAME/tasks.md
  Ralph                prd.json
  GitHub issues        the output of `gh issue list --json number,title,body,state,url`
  Markdown checklist   any file with lines such as `- [ ] Write the tests`
For gitcrew's own tasks, use `gitcrew add --file`";

/// One backlog, and what its owner should know of how it was read.
#[derive(Debug)]
pub(crate) struct Reading {
    pub(crate) backlog: Backlog,
    /// What gets no task, each with the reason.
    pub(crate) left_out: Vec<(String, String)>,
    pub(crate) notes: Vec<String>,
}

/// Reads a file, a tracker's folder, or a project's folder that has one tracker. Each tag of Task Master,
/// feature of Spec Kit and repository on GitHub is a backlog of its own.
pub(crate) fn read(path: &Path) -> Result<Vec<Reading>, String> {
    let mut readings = Vec::new();
    for found in files::find(path)? {
        let (path, outlines) = match &found {
            Found::BacklogMd(folder) => (folder, backlog_md::read(folder).map(|it| vec![it])),
            Found::File(file) => (file, outlines(&files::read(file)?, Some(file))),
        };
        let about = |why: String| format!("{}: {why}", path.display());
        for outline in outlines.map_err(about)? {
            readings.push(outline.resolve(files::whereabouts(path)).map_err(about)?);
        }
    }
    Ok(readings)
}

/// Reads what came on stdin.
pub(crate) fn read_piped(bytes: &[u8]) -> Result<Vec<Reading>, String> {
    let resolve = |outline: Outline| outline.resolve(("-".to_owned(), String::new()));
    let outlines = outlines(bytes, None);
    let readings = outlines.and_then(|all| all.into_iter().map(resolve).collect());
    readings.map_err(|why| format!("stdin: {why}"))
}

/// The format of `bytes`, if they are a backlog.
pub(crate) fn recognise(bytes: &[u8]) -> Option<Format> {
    Some(outlines(bytes, None).ok()?.first()?.format)
}

fn outlines(bytes: &[u8], file: Option<&Path>) -> Result<Vec<Outline>, String> {
    let unknown = |why: &str| format!("{why}. {FORMATS}");
    let text = document::decode(bytes).map_err(|flaw| unknown(&flaw.to_string()))?;
    let text = files::with_plain_breaks(&text);
    if text.trim().is_empty() {
        return Err(unknown("it is empty"));
    }
    if let Some(offset) = document::conflict_marker(&text) {
        return Err(document::ParseError::at(&text, offset, document::CONFLICT).to_string());
    }
    let name = file.map(Path::to_string_lossy).unwrap_or_default();
    let is_named_json = ["json", "jsonl"]
        .iter()
        .any(|it| path::has_extension(&name, it));
    let mut flaw = None;
    if is_named_json || text.trim_start().starts_with(['{', '[']) {
        match json::objects(&text) {
            Ok(objects) => {
                return of_json(&objects, file)
                    .unwrap_or_else(|| Err(unknown("it is JSON of no known format")));
            }
            // Markdown may start with a bracket too.
            Err(why) => flaw = Some(why.to_string()),
        }
    }
    if backlog_md::is_task(&text) {
        return Err("it is one task of a Backlog.md project; import that project's folder".into());
    }
    let page = boxes::read(&text);
    let page = spec_kit::with_headings_as_boxes(&text, &page).map_or(page, |it| boxes::read(&it));
    if page.boxes.is_empty() || is_named_json {
        return Err(unknown(&flaw.unwrap_or_else(
            || match page.quoted.first() {
                Some(line) => {
                    format!("its only checkboxes are in code blocks or comments, as on line {line}")
                }
                None => "it is of no known format".to_owned(),
            },
        )));
    }
    Ok(vec![match spec_kit::is_one(&page) {
        true => spec_kit::read(&page, file)?,
        false => checklist::read(&page, file),
    }])
}

/// `None` if the format is unknown.
fn of_json(objects: &[Object], file: Option<&Path>) -> Option<Result<Vec<Outline>, String>> {
    if let [one] = objects {
        if ralph::is_one(one) {
            return Some(ralph::read(one, file).map(|it| vec![it]));
        }
        if task_master::is_one(one) {
            return Some(task_master::read(one));
        }
    }
    if github::is_one(objects) {
        return Some(github::read(objects));
    }
    beads::is_one(objects).then(|| beads::read(objects).map(|it| vec![it]))
}

fn pattern(text: &str) -> regex::Regex {
    regex::Regex::new(text).expect("the pattern is valid")
}
