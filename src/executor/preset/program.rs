//! Finds a program as the worker would run it, and the files that a sandbox must mount to run it.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Folders that every computer already has, so nothing in them is mounted.
const SYSTEM: [&str; 6] = [
    "/bin",
    "/lib",
    "/usr/bin",
    "/usr/lib",
    "/usr/local/bin",
    "/usr/local/lib",
];
const VENV: &str = "pyvenv.cfg";
/// A package with one of these files beside its `bin` needs its whole folder mounted.
const PACKAGE_MARKS: [&str; 2] = [VENV, "codex-package.json"];
const MOST_LINKS: usize = 16;
const SHEBANG_BYTES: u64 = 512;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Program {
    /// The command line that starts the program.
    pub(super) argv: Vec<String>,
    pub(super) needs: Vec<PathBuf>,
}

impl Program {
    /// A program that isn't on `path` keeps its bare name, for the computer to find or to report as missing.
    pub(super) fn find(name: &str, path: &str) -> Self {
        let mut program = Self::default();
        let Some(file) = which(name, path).and_then(|file| file.canonicalize().ok()) else {
            program.argv.push(name.to_owned());
            return program;
        };
        let package = package(&file);
        program.need(package.unwrap_or(&file));
        let words = match package.filter(|package| package.join(VENV).exists()) {
            // Ignore the script's shebang, which names a shell when the venv's path is long.
            Some(venv) => vec![venv.join("bin/python").display().to_string()],
            None => interpreter(&file),
        };
        if let Some((first, flags)) = words.split_first()
            && let Some(interpreter) = which(first, path)
        {
            program.need_interpreter(&interpreter);
            program.argv.push(interpreter.display().to_string());
            program.argv.extend_from_slice(flags);
        }
        program.argv.push(file.display().to_string());
        program
    }

    /// Mounts each symlink on the way to the interpreter, and the `lib` folder of each. The rest of a prefix
    /// such as `~/.local` stays private.
    fn need_interpreter(&mut self, interpreter: &Path) {
        let hops = std::iter::successors(Some(interpreter.to_owned()), |link| {
            let target = link.read_link().ok()?;
            let next = link.parent()?.join(target);
            if next.iter().any(|part| part == "..") {
                Some(next.parent()?.canonicalize().ok()?.join(next.file_name()?))
            } else {
                Some(next)
            }
        });
        for hop in hops.take(MOST_LINKS) {
            self.need(&hop);
            let libraries = prefix(&hop).map(|prefix| prefix.join("lib"));
            if let Some(libraries) = libraries.filter(|libraries| libraries.is_dir()) {
                self.need(&libraries);
            }
        }
    }

    fn need(&mut self, path: &Path) {
        let is_system = SYSTEM.iter().any(|folder| path.starts_with(folder));
        if !is_system && !self.needs.iter().any(|shown| path.starts_with(shown)) {
            self.needs.push(path.to_owned());
        }
    }
}

fn which(name: &str, path: &str) -> Option<PathBuf> {
    let runs = |file: &PathBuf| {
        let found = file.metadata();
        found.is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
    };
    let folders = std::env::split_paths(path).filter(|folder| folder.is_absolute());
    let own = name.starts_with('/').then(|| PathBuf::from(name));
    own.into_iter()
        .chain(folders.map(|folder| folder.join(name)))
        .find(runs)
}

/// The folder that was installed with `file`.
fn package(file: &Path) -> Option<&Path> {
    let is_marked = |prefix: &&Path| PACKAGE_MARKS.iter().any(|mark| prefix.join(mark).exists());
    let modules = file.ancestors().filter(|up| up.ends_with("node_modules"));
    modules.last().or_else(|| prefix(file).filter(is_marked))
}

fn prefix(file: &Path) -> Option<&Path> {
    file.parent().filter(|bin| bin.ends_with("bin"))?.parent()
}

/// The words of a script's shebang, without any leading `env -S`.
fn interpreter(file: &Path) -> Vec<String> {
    let mut head = Vec::new();
    let _ = std::fs::File::open(file).and_then(|f| f.take(SHEBANG_BYTES).read_to_end(&mut head));
    let head = String::from_utf8_lossy(&head);
    let line = head.strip_prefix("#!").and_then(|rest| rest.lines().next());
    let words = line.unwrap_or_default().split_whitespace();
    let words = words.skip_while(|word| word.ends_with("/env") || *word == "-S");
    words.map(str::to_owned).collect()
}
