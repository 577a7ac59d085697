//! Child processes that have a deadline, and that end when they are dropped.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::process::{Child, Command};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

const DEADLINE: Duration = Duration::from_secs(600);

pub(crate) struct Process {
    child: Child,
    name: String,
    began: Instant,
    stdout: File,
    stderr: File,
}

pub(crate) trait Run {
    fn start(&mut self) -> Result<Process>;

    fn feed(&mut self, input: &str) -> Result<&mut Self>;

    /// Runs the command, which must succeed, and returns its stdout.
    fn text(&mut self) -> Result<String> {
        self.start()?.finish()
    }

    /// Runs the command, which must succeed, and returns how long it took.
    fn seconds(&mut self) -> Result<f64> {
        let mut process = self.start()?;
        process.wait()?;
        Ok(process.seconds())
    }
}

impl Run for Command {
    fn start(&mut self) -> Result<Process> {
        // Output goes to files, since reading pipes would take processor time from what is measured.
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        self.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let verb = self.get_args().next().unwrap_or_default();
        let name = format!("{} {}", self.get_program().display(), verb.display());
        let began = Instant::now();
        let child = self.spawn().with_context(|| format!("can't run {name}"))?;
        Ok(Process {
            child,
            name,
            began,
            stdout,
            stderr,
        })
    }

    fn feed(&mut self, input: &str) -> Result<&mut Self> {
        let mut file = tempfile::tempfile()?;
        file.write_all(input.as_bytes())?;
        file.rewind()?;
        Ok(self.stdin(file))
    }
}

impl Process {
    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }
    /// The seconds since the process was spawned.
    pub(crate) fn seconds(&self) -> f64 {
        self.began.elapsed().as_secs_f64()
    }

    /// Waits for the process to succeed, and returns its stdout.
    pub(crate) fn finish(mut self) -> Result<String> {
        self.wait()?;
        read(&self.stdout)
    }

    /// Polls `look` until it returns a value. Fails if the process ends first.
    pub(crate) fn until<T>(&mut self, mut look: impl FnMut() -> Result<Option<T>>) -> Result<T> {
        loop {
            let running = self.check_running();
            if let Some(found) = look()? {
                return Ok(found);
            }
            running?;
            ensure!(self.began.elapsed() < DEADLINE, "{} hangs", self.name);
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    pub(crate) fn check_running(&mut self) -> Result<()> {
        if let Some(status) = self.child.try_wait()? {
            bail!("{} ended early, {status}\n{}", self.name, self.log()?);
        }
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        let (id, (_waiting, ended)) = (self.child.id(), mpsc::channel::<()>());
        std::thread::spawn(move || {
            if ended.recv_timeout(DEADLINE) == Err(RecvTimeoutError::Timeout) {
                // SAFETY: takes plain numbers.
                unsafe { libc::kill(id.cast_signed(), libc::SIGKILL) };
            }
        });
        let status = self.child.wait()?;
        ensure!(status.success(), "{}: {status}\n{}", self.name, self.log()?);
        Ok(())
    }

    fn log(&self) -> Result<String> {
        let log = read(&self.stdout)? + &read(&self.stderr)?;
        let lines: Vec<_> = log.lines().collect();
        Ok(lines[lines.len().saturating_sub(12)..].join("\n"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn read(mut file: &File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
