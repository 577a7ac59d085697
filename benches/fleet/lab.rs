//! One run's scratch folder, isolated environment and sizes, and what its rows share.

use std::cell::{Cell, OnceCell};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;
use tempfile::TempDir;

use crate::Options;
use crate::process::Run;

const GIT_CONFIG: &str =
    "[user]\nname = Bench\nemail = bench@example.invalid\n[init]\ndefaultBranch = main\n";

pub(crate) struct Lab {
    pub(crate) options: Options,
    pub(crate) shell_loop_rate: Once<f64>,
    pub(crate) library_seconds: Once<f64>,
    pub(crate) chain_steps: Once<Vec<f64>>,
    pub(crate) large_queue: Once<PathBuf>,
    root: TempDir,
    folders: Cell<u32>,
}

/// A lazily computed value that several benchmark rows share.
#[derive(Default)]
pub(crate) struct Once<T>(OnceCell<T>);

impl Lab {
    pub(crate) fn new(options: Options) -> Result<Self> {
        // Under the build folder, because /tmp is often in memory, where an fsync costs nothing.
        fs::create_dir_all(env!("CARGO_TARGET_TMPDIR"))?;
        let root = TempDir::with_prefix_in("fleet-", env!("CARGO_TARGET_TMPDIR"))?;
        fs::write(root.path().join(".gitconfig"), GIT_CONFIG)?;
        Ok(Self {
            options,
            shell_loop_rate: Once::default(),
            library_seconds: Once::default(),
            chain_steps: Once::default(),
            large_queue: Once::default(),
            root,
            folders: Cell::default(),
        })
    }

    pub(crate) fn home(&self) -> &Path {
        self.root.path()
    }

    /// A new, empty folder.
    pub(crate) fn folder(&self) -> Result<PathBuf> {
        let number = self.folders.replace(self.folders.get() + 1);
        let folder = self.home().join(number.to_string());
        fs::create_dir(&folder)?;
        Ok(folder)
    }

    /// A program that sees none of the user's settings, nor the checkout around the build folder.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .env("HOME", self.home())
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_CEILING_DIRECTORIES", env!("CARGO_TARGET_TMPDIR"))
            .current_dir(self.home())
            .stdin(Stdio::null());
        command
    }

    /// `git WORDS`, in `dir`.
    pub(crate) fn git(&self, dir: &Path, words: &str) -> Command {
        let mut git = self.command("git");
        git.current_dir(dir).args(words.split(' '));
        git
    }

    pub(crate) fn size(&self, full: usize, small: usize) -> usize {
        if self.options.small { small } else { full }
    }

    pub(crate) fn repeat<T>(&self, runs: usize, run: impl FnMut() -> Result<T>) -> Result<Vec<T>> {
        std::iter::repeat_with(run).take(self.runs(runs)).collect()
    }

    pub(crate) fn runs(&self, usual: usize) -> usize {
        self.options.runs.map_or(self.size(usual, 1), usize::from)
    }

    pub(crate) fn describe(&self) -> Result<String> {
        let cpus = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model = cpus
            .lines()
            .find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        Ok(format!(
            "{} cores of {}, {}, {}.",
            std::thread::available_parallelism()?,
            model.map_or(std::env::consts::ARCH, |(_, model)| model),
            std::env::consts::OS,
            self.git(self.home(), "--version").text()?.trim(),
        ))
    }
}

impl<T: Clone> Once<T> {
    pub(crate) fn get(&self, make: impl FnOnce() -> Result<T>) -> Result<T> {
        if let Some(value) = self.0.get() {
            return Ok(value.clone());
        }
        let value = make()?;
        Ok(self.0.get_or_init(|| value).clone())
    }
}

/// The program that `variable` names, or else `name` on the PATH.
pub(crate) fn program(variable: &str, name: &str) -> Option<PathBuf> {
    match std::env::var_os(variable).filter(|path| !path.is_empty()) {
        Some(path) => std::path::absolute(path).ok(),
        None => on_path(name),
    }
}

pub(crate) fn on_path(name: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .chain(["/usr/sbin".into()])
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}

/// Flushes the files of the set-up to disk, so that a timed fsync doesn't pay for them.
pub(crate) fn settle() {
    // SAFETY: takes no arguments and can't fail.
    unsafe { libc::sync() };
}
