//! Finds a backlog's files, and reads them.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::FORMATS;
use super::outline::Outline;
use crate::format::{document, ids, limits};

/// Where the trackers keep their files, seen from a project's folder or from their own.
const USUAL: [&str; 9] = [
    ".beads/issues.jsonl",
    "issues.jsonl",
    ".taskmaster/tasks/tasks.json",
    "tasks/tasks.json",
    "tasks.json",
    "scripts/ralph/prd.json",
    "ralph/prd.json",
    "prd.json",
    "tasks.md",
];

pub(super) enum Found {
    File(PathBuf),
    BacklogMd(PathBuf),
}

/// The backlogs that `path` stands for.
pub(super) fn find(path: &Path) -> Result<Vec<Found>, String> {
    let parent = path.parent().map(|it| Path::new(".").join(it));
    let is_part = ["tasks", "config.yml"].iter().any(|it| path.ends_with(it));
    if let Some(folder) = parent.filter(|it| is_part && is_backlog_md(it)) {
        return Ok(vec![Found::BacklogMd(folder)]);
    }
    if !path.is_dir() {
        return Ok(vec![Found::File(path.to_owned())]);
    }
    let there = |name: &str| Some(path.join(name)).filter(|it| is_within(path, it));
    let folders = ["backlog", ".backlog"].into_iter().filter_map(there);
    let folders = folders
        .chain([path.to_owned()])
        .filter(|it| is_backlog_md(it));
    let files = USUAL
        .into_iter()
        .filter_map(there)
        .filter(|it| it.is_file());
    let mut trackers = Vec::from_iter(folders.map(|it| (it.clone(), vec![Found::BacklogMd(it)])));
    trackers.extend(files.map(|it| (it.clone(), vec![Found::File(it)])));
    let specs = path.canonicalize().is_ok_and(|it| it.ends_with("specs"));
    let specs = if specs {
        Some(path.to_owned())
    } else {
        there("specs")
    };
    if let Some(specs) = specs.filter(|it| it.is_dir()) {
        let plans = entries(&specs)?.into_iter().map(|it| it.join("tasks.md"));
        let plans = Vec::from_iter(plans.filter(|it| is_within(path, it)).map(Found::File));
        trackers.extend((!plans.is_empty()).then_some((specs, plans)));
    }
    let path = path.display();
    match trackers.len() {
        1 => Ok(trackers.remove(0).1),
        0 => Err(format!(
            "{path}: the folder has no backlog in a usual place; name its file. {FORMATS}"
        )),
        _ => {
            let names = Vec::from_iter(trackers.iter().map(|(it, _)| it.display().to_string()));
            Err(format!(
                "{path}: the folder has several backlogs; name one of {}",
                names.join(", ")
            ))
        }
    }
}

fn is_backlog_md(folder: &Path) -> bool {
    let is_named = |real: PathBuf| real.ends_with("backlog") || real.ends_with(".backlog");
    ["tasks", "completed"]
        .iter()
        .any(|it| folder.join(it).is_dir())
        && (folder.join("config.yml").is_file() || folder.canonicalize().is_ok_and(is_named))
}

/// Whether `file` exists, and is no link that leads out of `folder`. A stranger's repository must not
/// have one of this machine's files copied into the queue.
pub(super) fn is_within(folder: &Path, file: &Path) -> bool {
    let real = folder.canonicalize().ok().zip(file.canonicalize().ok());
    real.is_some_and(|(folder, file)| file.starts_with(folder))
}

/// What is in `folder`, by name.
pub(super) fn entries(folder: &Path) -> Result<Vec<PathBuf>, String> {
    let listed = folder.read_dir();
    let paths = listed.and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = paths.map_err(|why| format!("{}: {why}", folder.display()))?;
    paths.sort();
    Ok(paths)
}

pub(super) fn read(file: &Path) -> Result<Vec<u8>, String> {
    read_within(file, limits::TABLE_BYTES)
}

/// The text of one of a backlog's further files.
pub(super) fn text(file: &Path) -> Result<String, String> {
    let bytes = read_within(file, limits::TASK_BYTES)?;
    let text = document::decode(&bytes).map_err(|flaw| format!("{}, {flaw}", file.display()))?;
    Ok(with_plain_breaks(&text))
}

pub(super) fn with_plain_breaks(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

fn read_within(file: &Path, most_bytes: u64) -> Result<Vec<u8>, String> {
    let about = |why: std::io::Error| format!("{}: {why}", file.display());
    let (opened, mut bytes) = (std::fs::File::open(file).map_err(about)?, Vec::new());
    let size = opened.metadata().map_or(0, |it| it.len());
    if size <= most_bytes {
        (opened.take(most_bytes + 1).read_to_end(&mut bytes)).map_err(about)?;
    }
    let size = bytes.len().max(size as usize);
    limits::check_size(&file.display().to_string(), size, most_bytes).map(|()| bytes)
}

/// Gives the outline's open items those of the files `names` that lie beside `file`.
pub(super) fn attach(outline: &mut Outline, file: &Path, names: &[&str]) -> Result<(), String> {
    let folder = Path::new(".").join(file.parent().unwrap_or(file));
    for name in names {
        let file = folder.join(name);
        if !file.is_file() {
            continue;
        }
        if !is_within(&folder, &file) {
            outline.leave_out(*name, "a link that leads out of its folder");
            continue;
        }
        let text = text(&file)?;
        let hash = ids::digest(&text, 16);
        let stored = format!("documents/{}/{}/{name}", &hash[..2], &hash[2..]);
        outline
            .documents
            .push((stored, Arc::from(text.into_bytes())));
    }
    Ok(())
}

/// The path of `file` within its checkout or the current folder, or else its folder's name and its own;
/// and a hash of its full path. Neither gives away where this machine keeps them.
pub(super) fn whereabouts(file: &Path) -> (String, String) {
    let Ok(real) = file.canonicalize() else {
        // A pipe, as from `<(bd export)`.
        return ("-".to_owned(), String::new());
    };
    let here = Path::new(".").canonicalize().unwrap_or_default();
    let folders = || real.ancestors().skip(1);
    let root = (folders().find(|it| it.join(".git").exists()))
        .or_else(|| folders().find(|it| *it == here))
        .or_else(|| folders().take(2).last());
    let inside = root.and_then(|it| real.strip_prefix(it).ok());
    let shown = inside.unwrap_or(&real).to_string_lossy().into_owned();
    (shown, ids::digest(&real.to_string_lossy(), 10))
}
