//! The changes that tasks have made to their code.

use std::sync::Arc;

use serde::Serialize;

use super::{Repos, Selection, Snapshot, not_found, open, read};
use crate::executor::workspace::REFUSED_DIFF;
use crate::format::task::Task;
use crate::queue::{Error, Queue};

pub(crate) struct Diff {
    /// A patch that `git apply` takes, or a line for each file.
    pub(crate) text: Vec<u8>,
    /// Whether these are changes that the task wasn't allowed to push.
    pub(crate) was_refused: bool,
}

/// The task's own changes, as its latest attempt left them. With `is_stat`, a line for each file.
pub(crate) async fn of(
    queue: &Queue,
    snapshot: &Snapshot,
    task: &Task,
    repos: &Repos,
    is_stat: bool,
) -> Result<Diff, Error> {
    if task.resume.is_some()
        && !is_stat
        && let Some(text) =
            read::beside_transcript(queue, snapshot, task, repos, REFUSED_DIFF).await?
    {
        return Ok(Diff {
            text: text.to_vec(),
            was_refused: true,
        });
    }
    let work = task.works().next_back().ok_or_else(|| {
        not_found(match task.code {
            Some(_) => format!("{} is {} and has pushed no changes", task.id, task.state),
            None => format!("{} has no `code`, and so no diff", task.id),
        })
    })?;
    let clone = open(repos, &work.repo)?;
    let commits = clone.commits_of(work).await?;
    let (base, commit) = commits.ok_or_else(|| {
        not_found(format!(
            "the commit of {} is no longer in the repository",
            task.id
        ))
    })?;
    Ok(Diff {
        text: clone.diff(base, commit, is_stat).await?,
        was_refused: false,
    })
}

/// The task's branch, if someone has pushed commits to it that its diff doesn't show.
pub(crate) async fn moved_branch<'a>(task: &'a Task, repos: &Repos) -> Option<&'a str> {
    let work = task.completed_work()?;
    let branches = repos.open(&work.repo).ok()?.remote.branches().await.ok()?;
    (branches.tips.get(&work.branch)?.0 != work.commit).then_some(&work.branch)
}

/// The tasks of `group` that can have changes, each after those that it depends on.
pub(crate) fn authors(
    queue: &Queue,
    snapshot: &Snapshot,
    group: &str,
) -> Result<Vec<Arc<Task>>, Error> {
    let selection = Selection {
        group: Some(group.to_owned()),
        ..Selection::default()
    };
    let tasks = read::list(queue, snapshot, &selection)?
        .into_iter()
        .map(|(_, task)| task);
    let tasks =
        tasks.filter(|task| task.code.is_some() && !task.is_merge_or_hook() && !task.is_review());
    let tasks = Vec::from_iter(
        tasks.filter(|task| !task.is_closed_at_source() || !task.attempts.is_empty()),
    );
    match tasks.is_empty() {
        true => Err(not_found(format!(
            "no task in the group \"{group}\" has `code`"
        ))),
        false => Ok(tasks),
    }
}

/// One file's part of a patch.
#[derive(Debug, Default, PartialEq, Serialize)]
pub(crate) struct ChangedFile {
    path: String,
    /// What git says of the file besides its lines, such as `new file mode 100755` or `rename from a.txt`.
    remarks: Vec<String>,
    added: usize,
    removed: usize,
    /// Its hunks, as the patch has them.
    pub(crate) hunks: String,
}

impl Diff {
    pub(crate) fn files(&self) -> Vec<ChangedFile> {
        let (text, mut files) = (
            String::from_utf8_lossy(&self.text),
            Vec::<ChangedFile>::new(),
        );
        let mut is_binary = false;
        for line in text.split_inclusive('\n') {
            let bare = line.trim_end_matches('\n');
            if let Some(paths) = bare.strip_prefix("diff --git ") {
                // Both halves name the same file, unless a later line says that it was renamed.
                let new = paths.get(paths.len() / 2 + 1..).unwrap_or(paths);
                let path = new.replacen("b/", "", 1);
                files.push(ChangedFile {
                    path,
                    ..ChangedFile::default()
                });
                is_binary = false;
                continue;
            }
            let Some(file) = files.last_mut().filter(|_| !is_binary) else {
                continue;
            };
            if !file.hunks.is_empty() || line.starts_with("@@") {
                file.added += usize::from(line.starts_with('+'));
                file.removed += usize::from(line.starts_with('-'));
                file.hunks.push_str(line);
            } else if let Some(path) = bare.strip_prefix("rename to ") {
                file.path = path.to_owned();
            } else if bare == "GIT binary patch" {
                is_binary = true;
                file.remarks.push("binary".to_owned());
            } else if !["index ", "--- ", "+++ ", "similarity "]
                .iter()
                .any(|it| line.starts_with(it))
            {
                file.remarks.push(bare.to_owned());
            }
        }
        files
    }
}

/// The branch that a merge of the task would go into, unless a person names another.
pub(crate) async fn usual_target(task: &Task, repos: &Repos) -> Option<String> {
    let code = task.code.as_ref()?;
    match code.merge.clone().or_else(|| code.base.clone()) {
        None => repos.open(&code.repo).ok()?.default_branch().await.ok()?,
        named => named,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_is_split_into_files_whatever_their_names_and_lines_look_like() {
        let patch = "diff --git a/a b/茶.txt b/a b/茶.txt\nindex 1..2 100644\n--- a/a b/茶.txt\t\n+++ b/a b/茶.txt\t\n\
                     @@ -1 +1,2 @@\n--- old\n+++ new\r\n+diff --git a/x b/x\n\
                     diff --git a/old b/renamed\nsimilarity index 100%\nrename from old\nrename to renamed\n\
                     diff --git a/p.png b/p.png\nnew file mode 100644\nGIT binary patch\nliteral 3\nKcmZQ\n";
        let files = Diff {
            text: patch.into(),
            was_refused: false,
        }
        .files();
        let seen = files
            .iter()
            .map(|it| (&*it.path, it.added, it.removed, it.remarks.join(", ")));
        assert_eq!(
            Vec::from_iter(seen),
            [
                ("a b/茶.txt", 2, 1, String::new()),
                ("renamed", 0, 0, "rename from old".to_owned()),
                ("p.png", 0, 0, "new file mode 100644, binary".to_owned()),
            ]
        );
        assert_eq!(
            files[0].hunks,
            "@@ -1 +1,2 @@\n--- old\n+++ new\r\n+diff --git a/x b/x\n"
        );
    }
}
