//! Running a program at a desk, and telling its failure from its computer's.

use std::collections::BTreeMap;
use std::future::pending;
use std::process::Command;
use std::sync::{Arc, OnceLock};

use tokio::io::AsyncWriteExt;
use tokio_util::sync::DropGuard;

use super::{Broken, Desk, PATIENCE, Piped, Run, bubblewrap, complaint, limits, shell};
use crate::config::computer::{Kind, check_variables};
use crate::process::{self, End, Job, Output, STDERR_BYTES, Tail, Taps};

/// Ends its program when dropped.
pub(crate) struct Guard {
    stderr: Tail,
    signs: Signs,
    _stop: DropGuard,
}

/// What `run.sh` says on stderr about one program, and what we have to add.
#[derive(Clone)]
struct Signs {
    token: String,
    /// Why we ended it, if it went over a limit.
    excess: Arc<OnceLock<String>>,
}

impl Guard {
    /// The end of what the program has written to stderr.
    pub(crate) fn stderr(&self) -> String {
        self.signs.tidy(&self.stderr.text())
    }
}

impl Desk {
    /// Runs a program to its end, or until `cancel` resolves. Nothing that it started outlives the desk.
    ///
    /// A program that doesn't exist exits with 127, and one that goes over a limit is killed.
    pub(crate) async fn run(
        &self,
        mut run: Run,
        cancel: impl Future<Output = ()> + Send,
    ) -> Result<Output, Broken> {
        if run.argv.is_empty() || run.argv.iter().any(|arg| arg.contains('\0')) {
            return Ok(Output {
                end: End::Exited(126),
                stdout: Vec::new(),
                stderr: "a command can't be empty, or hold a NUL character\n".to_owned(),
            });
        }
        let signs = Signs::new();
        let (command, mut stdin) = self.prepare(&run, &signs, run.stdin.is_some())?;
        stdin.extend(run.stdin.take().unwrap_or_default());
        let job = Job {
            command,
            stdin: Some(stdin),
            deadline: run.deadline,
            max_stdout_bytes: run.max_stdout_bytes,
            leave_nothing: true,
        };
        let taps = Taps {
            lines: run.lines.take(),
            ..Taps::default()
        };
        let (power, excess) = (self.power(), self.excess(&taps, &signs));
        let stop = async {
            tokio::select! {
                () = cancel => {}
                () = power.cancelled() => {}
                () = excess => {}
            }
        };
        let output = process::run_tapped(job, taps, stop).await;
        let mut output = output.map_err(|error| self.broken(&error.to_string()))?;
        if signs.excess.get().is_some() {
            output.end = End::Signalled(libc::SIGKILL);
        } else if matches!(output.end, End::Exited(_)) && !signs.has_started(&output.stderr) {
            return Err(self.broken(&complaint(&output)));
        }
        output.stderr = signs.tidy(&output.stderr);
        Ok(output)
    }

    /// Starts a program to talk to. Its `stdin`, `lines` and `max_stdout_bytes` are not used, nor is a
    /// `deadline` of zero.
    pub(crate) async fn spawn(&self, run: Run) -> Result<Piped, Broken> {
        if run.argv.is_empty() || run.argv.iter().any(|arg| arg.contains('\0')) {
            return Err(Broken(
                "a command can't be empty, or hold a NUL character".to_owned(),
            ));
        }
        let (signs, taps, power) = (Signs::new(), Taps::default(), self.power());
        let (command, line) = self.prepare(&run, &signs, true)?;
        let guard = Guard {
            stderr: taps.stderr.clone(),
            signs: signs.clone(),
            _stop: power.clone().drop_guard(),
        };
        let (excess, deadline) = (self.excess(&taps, &signs), run.deadline);
        let stop = async move {
            tokio::select! {
                () = power.cancelled() => {}
                () = excess => {}
                () = tokio::time::sleep(deadline), if !deadline.is_zero() => {}
            }
        };
        let (mut stdin, stdout, life) = process::piped(command, true, taps, stop)
            .map_err(|error| self.broken(&error.to_string()))?;
        let slot = self.slot.clone();
        let life = tokio::spawn(async move {
            let end = life.await;
            drop(slot);
            end
        });
        let started = async {
            // If this fails, stderr says why.
            let _ = stdin.write_all(&line).await;
            guard.stderr.shows(&signs.start()).await;
        };
        let failure = tokio::select! {
            () = started => None,
            end = life => Some(end.unwrap_or(End::Cancelled)),
            () = tokio::time::sleep(PATIENCE) => Some(End::TimedOut),
        };
        let stderr = guard.stderr.text();
        match failure {
            Some(end) if !signs.has_started(&stderr) => Err(self.broken(&complaint(&Output {
                end,
                stdout: Vec::new(),
                stderr,
            }))),
            _ => Ok(Piped {
                stdin: Box::new(stdin),
                stdout: Box::new(stdout),
                guard,
            }),
        }
    }

    /// The command that starts a shell on the computer, and the line that makes it start `run`.
    fn prepare(
        &self,
        run: &Run,
        signs: &Signs,
        has_input: bool,
    ) -> Result<(Command, Vec<u8>), Broken> {
        check_variables(&run.env).map_err(Broken)?;
        let (config, host) = (self.config(), &self.computers.0.host);
        let (mut command, path) = match &config.kind {
            Kind::Bubblewrap => {
                let folders = (&*self.place.home(), &*self.slot.folder);
                bubblewrap::command(config, host, folders, run)?
            }
            Kind::Folder => {
                let mut command = Command::new(shell::BOOT[0]);
                command.env_clear().args(&shell::BOOT[1..]);
                (command, host.path.clone())
            }
        };
        command.current_dir("/");
        let mut env = BTreeMap::from([("HOME", self.home()), ("LANG", "C.UTF-8"), ("PATH", &path)]);
        let given = config.env.iter().chain(&run.env);
        env.extend(given.map(|(name, value)| (name.as_str(), value.as_str())));
        let mut args = vec![
            signs.token.clone(),
            self.path().to_owned(),
            has_input.to_string(),
            false.to_string(),
        ];
        args.extend(env.iter().map(|(name, value)| format!("{name}={value}")));
        args.push("--".to_owned());
        args.extend_from_slice(&run.argv);
        Ok((command, shell::line(include_str!("run.sh"), &args)))
    }

    /// Resolves if the program goes over a limit that is ours to enforce.
    fn excess(&self, taps: &Taps, signs: &Signs) -> impl Future<Output = ()> + use<> {
        let (computers, pid, excess) = (
            self.computers.clone(),
            taps.pid.clone(),
            signs.excess.clone(),
        );
        async move {
            let config = &computers.0.config;
            if config.kind != Kind::Bubblewrap
                || (config.memory_bytes, config.processes) == (None, None)
            {
                return pending().await;
            }
            let _ = excess.set(limits::exceeded(pid, config).await);
        }
    }

    fn broken(&self, why: &str) -> Broken {
        Broken(match &self.config().kind {
            Kind::Bubblewrap => format!(
                "bubblewrap can't make a sandbox: {why}; {}",
                bubblewrap::ADVICE
            ),
            Kind::Folder => format!("can't start /bin/sh in {}: {why}", self.path()),
        })
    }
}

impl Signs {
    fn new() -> Self {
        Self {
            token: uuid::Uuid::new_v4().simple().to_string(),
            excess: Arc::default(),
        }
    }

    fn start(&self) -> String {
        format!("{} started\n", self.token)
    }

    /// Only a program that did start writes so much that the sign is lost.
    fn has_started(&self, stderr: &str) -> bool {
        stderr.len() >= STDERR_BYTES || stderr.contains(&self.start())
    }

    /// The program's own part of stderr, and why we ended it if we did.
    fn tidy(&self, stderr: &str) -> String {
        let own = stderr
            .split_once(&self.start())
            .map_or(stderr, |(_, own)| own);
        match self.excess.get() {
            Some(excess) => format!("{own}\ngitcrew ended this program: {excess}\n"),
            None => own.to_owned(),
        }
    }
}
