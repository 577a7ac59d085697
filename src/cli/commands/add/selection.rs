//! The files, folders and patterns that `--each` was given, and the paths under which sources are recorded.

use std::collections::{BTreeSet, HashSet};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, bail};

use crate::cli::usage;
use crate::format::each::source::Selector;
use crate::format::table;
use crate::ops::sources::{extension, is_litter};

const MATCHING: glob::MatchOptions = glob::MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

pub(super) struct Selection {
    typed: Vec<PathBuf>,
    /// The checkout that the command runs in.
    checkout: Option<PathBuf>,
    /// A folder as it is recorded, and the pattern of the files under it.
    patterns: Vec<(PathBuf, glob::Pattern)>,
    /// The files that were named one by one, as they are recorded.
    named: HashSet<PathBuf>,
    /// The folder and the extension of each of those, if a shell may have expanded a pattern to them.
    expanded: HashSet<(PathBuf, String)>,
}

impl Selection {
    pub(super) fn new(typed: &[PathBuf]) -> Result<Self> {
        let here = std::env::current_dir()?;
        let checkout = here.ancestors().find(|it| it.join(".git").exists());
        let mut selection = Self {
            typed: typed.to_vec(),
            checkout: checkout.map(Path::to_owned),
            patterns: Vec::new(),
            named: HashSet::new(),
            expanded: HashSet::new(),
        };
        for name in typed {
            if name == "-" {
                let why = "--each can't read stdin together with files";
                return Err(usage(why));
            }
            let (folder, pattern): (PathBuf, PathBuf) = if name.is_dir() {
                (name.clone(), "**/*".into())
            } else if is_pattern(name) {
                let is_plain = |part: &Component<'_>| !has_wildcard(part.as_ref());
                let folder = name.components().take_while(is_plain).collect();
                (folder, name.components().skip_while(is_plain).collect())
            } else {
                selection.named.insert(selection.recorded(name).into());
                continue;
            };
            let pattern = glob::Pattern::new(&pattern.to_string_lossy());
            let pattern = pattern.with_context(|| name.display().to_string())?;
            selection
                .patterns
                .push((selection.recorded(&folder).into(), pattern));
        }
        if selection.named.len() > 1 {
            selection.expanded = selection.named.iter().map(|it| kin(it)).collect();
        }
        Ok(selection)
    }

    /// The path of `file` within the checkout, or else as it was typed. It never shows where the checkout is.
    pub(super) fn recorded(&self, file: &Path) -> String {
        let inside = || {
            let whole = Path::new(".").join(file);
            // A link to a file is a source under its own name.
            let real = match (whole.is_dir(), whole.parent(), whole.file_name()) {
                (false, Some(folder), Some(name)) => folder.canonicalize().ok()?.join(name),
                _ => whole.canonicalize().ok()?,
            };
            Some(real.strip_prefix(self.checkout.as_ref()?).ok()?.to_owned())
        };
        let typed = || {
            file.components()
                .filter(|it| *it != Component::CurDir)
                .collect()
        };
        inside()
            .unwrap_or_else(typed)
            .to_string_lossy()
            .into_owned()
    }

    /// A hidden file must be named explicitly.
    pub(super) fn files(&self) -> Result<BTreeSet<PathBuf>> {
        let mut files = BTreeSet::new();
        for name in &self.typed {
            let pattern = match name.to_str() {
                Some(folder) if name.is_dir() => {
                    format!(
                        "{}/**/*",
                        glob::Pattern::escape(folder.trim_end_matches('/'))
                    )
                }
                Some(pattern) if is_pattern(name) => pattern.to_owned(),
                _ => {
                    files.insert(name.clone());
                    continue;
                }
            };
            let mut has_matched = false;
            let found = glob::glob_with(&pattern, MATCHING);
            for file in found.with_context(|| name.display().to_string())? {
                let file = file?;
                if file.is_file() && !is_litter(&file) {
                    has_matched = true;
                    files.insert(file);
                    table::check_length(files.len())
                        .map_err(|why| anyhow!("{}: {why}", name.display()))?;
                }
            }
            if !has_matched {
                bail!("no file matches {}", name.display());
            }
        }
        Ok(files)
    }
}

impl Selector for Selection {
    fn selects(&self, path: &str) -> bool {
        let path = Path::new(path);
        let matches = |(folder, pattern): &(PathBuf, glob::Pattern)| {
            let inside = path.strip_prefix(folder).ok().filter(|it| it.is_relative());
            inside.is_some_and(|inside| pattern.matches_path_with(inside, MATCHING))
        };
        let is_deleted = || {
            let in_checkout = self.checkout.as_ref().map(|it| it.join(path));
            !path.exists() && !in_checkout.is_some_and(|it| it.exists())
        };
        self.named.contains(path)
            || self.patterns.iter().any(matches)
            || (self.expanded.contains(&kin(path)) && is_deleted())
    }

    fn selects_typed(&self, path: &str, folder: &str) -> bool {
        let is_that_folder = |it: &PathBuf| it.is_dir() && it.ends_with(folder);
        self.selects(&self.recorded(Path::new(path))) || self.typed.iter().any(is_that_folder)
    }
}

pub(super) fn is_pattern(name: &Path) -> bool {
    has_wildcard(name) && !name.exists()
}

fn has_wildcard(name: &Path) -> bool {
    name.to_string_lossy().contains(['*', '?', '['])
}

fn kin(file: &Path) -> (PathBuf, String) {
    let folder = file.parent().unwrap_or(file).to_owned();
    (folder, extension(file))
}
