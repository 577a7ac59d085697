//! Runs a program in a working directory, and tells the program's failures from the computer's.

use std::collections::BTreeMap;
use std::future::pending;
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio_util::sync::DropGuard;

use super::door::Door;
use super::host::SYSTEM_PATH;
use super::remote_supervisor::RemoteSupervisor;
use super::run_status::RunStatus;
use super::work_dir::Way;
use super::{Broken, PATIENCE, Piped, Run, WorkDir, bubblewrap, complaint, folders, limits, shell};
use crate::config::computer::{Kind, check_variables};
use crate::process::{self, End, Job, Observers, Output, Tail};

const UNRUNNABLE: &str = "a command can't be empty, or hold a NUL character";
/// How long a finished program's background processes may keep its output open.
const LINGER: Duration = Duration::from_millis(500);
/// How long a caller waits to hear that a stopped program is gone. The kill goes ahead regardless.
const ENDING: Duration = Duration::from_secs(10);

/// Ends its program when dropped.
pub(crate) struct Guard {
    stderr: Tail,
    status: RunStatus,
    _stop: DropGuard,
}

/// When dropped, has the remote supervisor kill a program, unless `supervisor` is `None`.
struct Leash {
    supervisor: Option<RemoteSupervisor>,
    token: String,
}

impl Guard {
    /// The end of what the program has written to stderr.
    pub(crate) fn stderr(&self) -> String {
        self.status.tidy(&self.stderr.text())
    }
}

impl WorkDir {
    /// Runs a program to its end, or until `cancel` resolves. No process that it starts outlives
    /// the [`WorkDir`].
    ///
    /// A program that doesn't exist exits with 127, and one that goes over a limit is killed.
    pub(crate) async fn run(
        &self,
        mut run: Run,
        cancel: impl Future<Output = ()> + Send,
    ) -> Result<Output, Broken> {
        let unrun = |end, stderr| Output {
            end,
            stdout: Vec::new(),
            stderr,
        };
        if !is_runnable(&run) {
            return Ok(unrun(End::Exited(126), format!("{UNRUNNABLE}\n")));
        }
        tokio::pin!(cancel);
        let (status, power) = (RunStatus::new(), self.power());
        let (door, has_input) = (self.door(&run)?, run.stdin.is_some() || run.input.is_some());
        let (command, mut stdin) = tokio::select! {
            biased;
            prepared = self.prepare(&run, door.as_ref(), &status, has_input) => prepared?,
            () = &mut cancel => return Ok(unrun(End::Cancelled, String::new())),
        };
        stdin.extend(run.stdin.take().unwrap_or_default());
        let job = Job {
            command,
            stdin: Some(Vec::new()),
            deadline: run.deadline,
            max_stdout_bytes: run.max_stdout_bytes,
            leave_nothing: self.supervisor().is_none(),
        };
        let (feed, input) = mpsc::unbounded_channel();
        let observers = Observers {
            lines: run.lines.take(),
            input: Some(input),
            ..Observers::default()
        };
        let (watch, mut leash) = (self.watch(&observers, &status), self.leash(&status));
        let (opened, attend) = attend(door, observers.pid.clone());
        let mut unopened = None;
        // The shell starts the program only once it is fed, so the gateway is listening by then.
        let feed = async {
            if let Ok(Err(broken)) = opened.await {
                return unopened = Some(broken);
            }
            let _ = feed.send(stdin);
            while let Some(input) = &mut run.input
                && let Some(bytes) = input.recv().await
            {
                let _ = feed.send(bytes);
            }
            drop(feed);
            pending().await
        };
        let stop = async {
            tokio::select! {
                () = cancel => {}
                () = power.cancelled() => {}
                () = watch => {}
                () = feed => {}
                () = attend => {}
            }
        };
        let output = Box::pin(process::run_observed(job, observers, stop)).await;
        unopened.map_or(Ok(()), Err)?;
        let mut output = output.map_err(|error| self.broken(&error.to_string()))?;
        output.end = self.verdict(&output, &status).await?;
        if status.exit_code(&output.stderr).is_some() {
            leash.supervisor = None;
        } else if let Some(ending) = leash.pull() {
            let _ = tokio::time::timeout(ENDING, ending).await;
        }
        output.stderr = status.tidy(&output.stderr);
        Ok(output)
    }

    /// Starts a program with piped stdin and stdout. The `stdin`, `input`, `lines` and `max_stdout_bytes` of
    /// `run` are ignored, and a `deadline` of zero means none.
    pub(crate) async fn spawn(&self, run: Run) -> Result<Piped, Broken> {
        if !is_runnable(&run) {
            return Err(Broken(UNRUNNABLE.to_owned()));
        }
        let (status, observers, power) = (RunStatus::new(), Observers::default(), self.power());
        let door = self.door(&run)?;
        let (command, line) = self.prepare(&run, door.as_ref(), &status, true).await?;
        let (opened, attend) = attend(door, observers.pid.clone());
        let guard = Guard {
            stderr: observers.stderr.clone(),
            status: status.clone(),
            _stop: power.clone().drop_guard(),
        };
        let (watch, deadline) = (self.watch(&observers, &status), run.deadline);
        let stop = async move {
            tokio::select! {
                () = power.cancelled() => {}
                () = watch => {}
                () = attend => {}
                () = tokio::time::sleep(deadline), if !deadline.is_zero() => {}
            }
        };
        let (mut stdin, stdout, life) =
            process::piped(command, self.supervisor().is_none(), observers, stop)
                .map_err(|error| self.broken(&error.to_string()))?;
        let held = (self.leash(&status), self.slot.clone());
        let life = tokio::spawn(async move {
            let end = life.await;
            drop(held);
            end
        });
        let started = async {
            opened.await.unwrap_or(Ok(()))?;
            // If this fails, stderr says why.
            let _ = stdin.write_all(&line).await;
            guard.stderr.shows(&status.start()).await;
            Ok::<_, Broken>(None)
        };
        let failure = tokio::select! {
            started = started => started?,
            end = life => Some(end.unwrap_or(End::Cancelled)),
            () = tokio::time::sleep(PATIENCE) => Some(End::TimedOut),
        };
        let stderr = guard.stderr.text();
        match failure {
            Some(end) if !status.has_started(&stderr) => Err(self.broken(&complaint(&Output {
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
    async fn prepare(
        &self,
        run: &Run,
        door: Option<&Door>,
        status: &RunStatus,
        has_input: bool,
    ) -> Result<(Command, Vec<u8>), Broken> {
        check_variables(&run.env).map_err(Broken)?;
        let (config, host) = (self.config(), &self.computers.0.host);
        // A container and an ssh account have their own PATH.
        let (command, path) = match &self.way {
            Way::Bubblewrap => {
                let mut home = self.place.home();
                if run.hides_home {
                    home = self.slot.folder.join("no-home");
                    folders::private_folder(&home)
                        .map_err(|error| self.broken(&error.to_string()))?;
                }
                let folders = (&*home, &*self.slot.folder);
                let (command, path) = bubblewrap::command(config, host, folders, run)?;
                (command, Some(path))
            }
            Way::Folder => {
                let mut command = Command::new(shell::BOOT[0]);
                command.env_clear().args(&shell::BOOT[1..]);
                (command, Some(host.path.clone()))
            }
            Way::Podman(container, supervisor) => {
                container.allows(run)?;
                supervisor.wake().await?;
                (container.shell(&supervisor.mark(&status.token))?, None)
            }
            Way::Ssh(remote) => {
                remote.supervisor.wake().await?;
                let mark = remote.supervisor.mark(&status.token);
                let is_walled = matches!(&config.kind, Kind::Ssh(ssh) if ssh.bubblewrap);
                let command = remote.account.shell(&remote.layout, &mark, run)?;
                (command, is_walled.then(|| SYSTEM_PATH.to_owned()))
            }
        };
        let mut env = BTreeMap::from([("HOME", self.home()), ("LANG", "C.UTF-8")]);
        env.extend(path.as_deref().map(|path| ("PATH", path)));
        if matches!(self.way, Way::Bubblewrap | Way::Folder) {
            env.extend(
                host.certificates
                    .iter()
                    .map(|(name, file)| (*name, &**file)),
            );
        }
        // With no sandbox, the state folder may lie in the user's checkout, as in a home kept in git.
        let ceiling = host
            .root
            .to_str()
            .filter(|_| matches!(self.way, Way::Folder));
        env.extend(ceiling.map(|root| ("GIT_CEILING_DIRECTORIES", root)));
        let given = self.env.iter().chain(&config.env).chain(&run.env);
        env.extend(given.map(|(name, value)| (name.as_str(), value.as_str())));
        let mut env = env
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect();
        if let Some(door) = door {
            door.direct(&mut env);
        }
        let mut args = vec![
            status.token.clone(),
            self.path().to_owned(),
            has_input.to_string(),
            self.supervisor().is_some().to_string(),
            limits::ceiling(config)
                .map(|most| most.to_string())
                .unwrap_or_default(),
        ];
        args.extend(env.iter().map(|(name, value)| format!("{name}={value}")));
        args.push("--".to_owned());
        args.extend_from_slice(&run.argv);
        Ok((command, shell::line(include_str!("run.sh"), &args)))
    }

    /// Resolves if the program must be stopped: it is over a limit that gitcrew enforces, or it has
    /// finished and its background processes would keep `ssh` waiting.
    fn watch(&self, observers: &Observers, status: &RunStatus) -> impl Future<Output = ()> + use<> {
        let (computers, supervisor, status) = (
            self.computers.clone(),
            self.supervisor().cloned(),
            status.clone(),
        );
        let (pid, stderr) = (observers.pid.clone(), observers.stderr.clone());
        async move {
            let config = &computers.0.config;
            let has_limits = config.memory_bytes.is_some() || config.processes.is_some();
            if config.kind == Kind::Bubblewrap && has_limits {
                limits::exceeded(pid, config, status.killed).await;
            } else if let (Kind::Ssh(_), Some(supervisor)) = (&config.kind, supervisor) {
                stderr.shows(&status.ending()).await;
                tokio::time::sleep(LINGER).await;
                let _ = supervisor.end(&status.token).await;
                // Output may still be on its way.
                tokio::time::sleep(PATIENCE).await;
            } else {
                pending::<()>().await;
            }
        }
    }

    /// How the program ended, given how the command that started it did.
    async fn verdict(&self, output: &Output, status: &RunStatus) -> Result<End, Broken> {
        let killed = End::Signalled(libc::SIGKILL);
        if status.killed.get().is_some() {
            return Ok(killed);
        } else if !matches!(output.end, End::Exited(_)) {
            return Ok(output.end);
        } else if let Some(code) = status.exit_code(&output.stderr) {
            return Ok(End::Exited(code));
        }
        let has_started = status.has_started(&output.stderr);
        let why = match &self.way {
            Way::Bubblewrap | Way::Folder if has_started => return Ok(output.end),
            Way::Ssh(remote) if has_started && remote.supervisor.answers().await => "it was killed",
            Way::Podman(_, supervisor) if supervisor.answers().await => {
                "it was killed, or the computer is out of memory or processes, which a reboot mends"
            }
            // An agent can kill every process in its container, including the supervisor.
            Way::Podman(_, supervisor) if has_started => {
                supervisor.wake().await?;
                "everything on the computer was killed"
            }
            _ if has_started => return Err(self.broken("the connection was lost")),
            _ => return Err(self.broken(&complaint(output))),
        };
        let _ = status.killed.set(why.to_owned());
        Ok(killed)
    }

    fn leash(&self, status: &RunStatus) -> Leash {
        Leash {
            supervisor: self.supervisor().cloned(),
            token: status.token.clone(),
        }
    }

    fn broken(&self, why: &str) -> Broken {
        match &self.way {
            Way::Bubblewrap => Broken(format!(
                "bubblewrap can't make a sandbox: {why}; {}",
                bubblewrap::ADVICE
            )),
            Way::Folder => Broken(format!("can't start /bin/sh in {}: {why}", self.path())),
            Way::Podman(container, _) => container.podman.broken(why),
            Way::Ssh(remote) => remote.account.broken(why),
        }
    }
}

impl Leash {
    fn pull(&mut self) -> Option<JoinHandle<()>> {
        let (supervisor, token) = (self.supervisor.take()?, self.token.clone());
        // With no runtime, the supervisor's stdin closes, and it kills every program anyway.
        let runtime = tokio::runtime::Handle::try_current().ok()?;
        Some(runtime.spawn(async move {
            if let Err(broken) = supervisor.end(&token).await {
                tracing::debug!("can't end a program: {broken}");
            }
        }))
    }
}

impl Drop for Leash {
    fn drop(&mut self) {
        self.pull();
    }
}

/// Returns word of whether `door` has opened, and a future that opens it and then serves it for ever.
fn attend(
    door: Option<Door>,
    pid: Arc<OnceLock<u32>>,
) -> (
    oneshot::Receiver<Result<(), Broken>>,
    impl Future<Output = ()> + Send,
) {
    let (tell, told) = oneshot::channel();
    let attend = async move {
        let opened = match door {
            Some(door) => door.open(&pid).await.map(Some),
            None => Ok(None),
        };
        let _ = tell.send(opened.as_ref().map(drop).map_err(Broken::clone));
        match opened {
            Ok(Some(door)) => match door.serve().await {},
            _ => pending().await,
        }
    };
    (told, Box::pin(attend))
}

fn is_runnable(run: &Run) -> bool {
    !run.argv.is_empty() && !run.argv.iter().any(|arg| arg.contains('\0'))
}
