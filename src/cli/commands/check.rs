//! `gitcrew check`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use serde_json::json;

use crate::cli::context::{self, Context};
use crate::cli::output;
use crate::format::file_kind::FileKind;
use crate::format::tree::{BlobId, Changed, Entry};
use crate::format::{limits, path, role, text};
use crate::ops::check::Checked;
use crate::ops::{self, Problem, Severity, Snapshot};

#[derive(clap::Args)]
#[command(after_help = "\
Exits with 1 if anything can't run. Warnings alone exit with 0. In a folder, what a failure or a
spent budget holds up is only a warning.

Examples:
  gitcrew check                     The queue as the remote has it
  gitcrew check .                   This checkout, before you push it
  gitcrew check tasks/new.json      One task, a file of tasks, agents.json or gitcrew.json
  gitcrew check agents/copy.yaml    A role, a flow, a schedule or a message")]
pub(in crate::cli) struct Args {
    /// Local files, or folders that hold a queue or its tasks [default: the remote's queue]
    paths: Vec<PathBuf>,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let mut all = Checked::default();
    if args.paths.is_empty() {
        all = ops::check::queue(
            &ops::read::current(&context.open().await?),
            Timestamp::now(),
        );
    }
    for path in &args.paths {
        let checked = if path.is_dir() {
            folder(path)?
        } else {
            file(path)?
        };
        all.tasks += checked.tasks;
        all.roles += checked.roles;
        all.found.extend(checked.found);
    }
    let Checked {
        tasks,
        roles,
        found,
    } = all;
    let errors = found
        .iter()
        .filter(|problem| problem.severity == Severity::Error)
        .count();
    if context.json {
        output::json(&json!({"ok": errors == 0, "tasks": tasks, "problems": found}));
    } else {
        found
            .iter()
            .for_each(|problem| output::print(&line(problem)));
        let files = args.paths.iter().filter(|path| !path.is_dir()).count();
        let read = match (tasks, roles) {
            (0, 0) if files > 0 => text::count(files, "file"),
            (_, 0) => text::count(tasks, "task"),
            (0, _) => text::count(roles, "role"),
            _ => [text::count(tasks, "task"), text::count(roles, "role")].join(" and "),
        };
        output::print(&format!(
            "{read} read: {}, {}",
            text::count(errors, "error"),
            text::count(found.len() - errors, "warning")
        ));
    }
    Ok(ExitCode::from(u8::from(errors > 0)))
}

pub(super) fn line(problem: &Problem) -> String {
    let severity = match problem.severity {
        Severity::Error => console::style("error").red(),
        Severity::Warning => console::style("warning").yellow(),
    };
    format!("{severity}: {}", text::one_line(&problem.to_string()))
}

fn file(path: &Path) -> Result<Checked> {
    if path.extension().is_some_and(|it| it == "toml") {
        let path = path.display();
        return Err(crate::cli::usage(format!(
            "a worker's settings are checked by `gitcrew doctor --config {path}`"
        )));
    }
    let in_queue = std::path::absolute(path)?
        .ancestors()
        .skip(1)
        .take(2)
        .any(|folder| folder.ends_with("tasks"));
    let bytes = context::read(
        path,
        if in_queue {
            limits::DOCUMENT_BYTES
        } else {
            limits::BATCH_BYTES
        },
    )?;
    Ok(ops::check::file(&path.to_string_lossy(), &bytes, in_queue))
}

/// Checks a folder. A checkout of a queue is checked as a whole. A folder named `agents`, `flows`,
/// `schedules` or `inbox` is treated as that folder of a queue, and any other folder as `tasks/`.
fn folder(root: &Path) -> Result<Checked> {
    let is_queue = ["tasks", role::FOLDER, path::REGISTRY, path::SETTINGS]
        .iter()
        .any(|name| root.join(name).exists());
    if !is_queue && root.canonicalize()?.ends_with("tasks") {
        return folder(
            root.parent()
                .filter(|parent| root.ends_with("tasks") && *parent != "")
                .unwrap_or(&root.join("..")),
        );
    }
    let whole = root.canonicalize()?;
    let own = ["agents/", "flows/", "schedules/", "inbox/"]
        .into_iter()
        .find(|name| whole.ends_with(name));
    let prefix = if is_queue {
        ""
    } else {
        own.unwrap_or("tasks/")
    };
    let mut snapshot = Snapshot::default();
    let mut folders = vec![(root.to_owned(), prefix.to_owned())];
    while let Some((dir, above)) = folders.pop() {
        for item in dir.read_dir().with_context(|| dir.display().to_string())? {
            let item = item?;
            let (kind, name) = (
                item.file_type()?,
                format!("{above}{}", item.file_name().to_string_lossy()),
            );
            if kind.is_dir() {
                folders.extend(
                    (item.file_name() != ".git").then(|| (item.path(), format!("{name}/"))),
                );
                continue;
            }
            let is_read = kind.is_file()
                && FileKind::of(&name).is_some()
                && item.metadata()?.len() <= limits::DOCUMENT_BYTES;
            let content = is_read
                .then(|| context::read(&item.path(), limits::DOCUMENT_BYTES))
                .transpose()?;
            // No check compares blob ids, so a dummy id saves hashing the file.
            let entry = if kind.is_file() {
                Entry::File(BlobId([0; 20]))
            } else {
                Entry::Link
            };
            snapshot.apply(&Changed {
                path: name,
                entry: Some(entry),
                content: content.map(Into::into),
            });
        }
    }
    let mut checked = ops::check::checkout(&snapshot, Timestamp::now());
    let found = &mut checked.found;
    found.retain(|problem| is_queue || !problem.is_unstaffed);
    for problem in found.iter_mut().filter(|_| root != ".") {
        problem.file = root
            .join(problem.file.strip_prefix(prefix).unwrap_or(&problem.file))
            .to_string_lossy()
            .into_owned();
    }
    Ok(checked)
}
