//! One run of a coding agent in a working directory: starts it, follows its output, and says how it ended.

use std::collections::BTreeSet;
use std::future::pending;
use std::io;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::acp;
use super::catalogue::{Gate, Occasion};
use super::grant::Grant;
use super::login::Loan;
use super::own::{Own, PROMPT};
use super::program::Program;
use super::report::{Ending, Exit, Opening, Reader, Report};
use super::route::Route;
use super::upstream::{Halt, Upstream};
use crate::computer::{Broken, ModelDoor, Mount, Run, WorkDir};
use crate::format::secrets::Secrets;
use crate::format::transcript::Kind;
use crate::format::usage::Money;
use crate::format::{limits, text};
use crate::gateway::Refusals;
use crate::process::{End, Output};
use crate::rules::policy::route::Cure;

/// Large, because events repeat every file that the agent reads, and some programs emit one for each token.
const STDOUT_BYTES: u64 = 256 << 20;
pub(super) const UNUSED: &str = "it made no call through the gateway: see that its `settings`, `args` and `env` under [cli] name no other server, and give an `acp` agent the gateway's address as {base_url}";
/// How many refused hosts are named.
const MOST_REFUSED: usize = 50;
/// How often the logs are read and the login is synced while the program is silent.
const TICK: Duration = Duration::from_millis(500);

pub(super) struct Request<'a> {
    pub(super) prompt: &'a str,
    pub(super) is_checkout: bool,
    pub(super) inputs: Option<&'a str>,
    pub(super) cap: Option<Money>,
    pub(super) deadline: Duration,
}

/// Dropping a session syncs refreshed tokens back to the operator's login, and removes the run's own folder.
pub(super) struct Session<'a> {
    grant: &'a Grant,
    /// `None` if the program is lent its credentials.
    route: Option<&'a Route>,
    work_dir: &'a WorkDir,
    own: Own,
    loan: Option<Loan<'a>>,
    /// Includes the tokens that the program gets by refreshing, which the worker has never seen.
    secrets: Secrets,
    reader: Box<dyn Reader>,
    pub(super) report: Report,
    /// Why the gateway stopped the program, if it did.
    pub(super) halt: Option<Halt>,
    /// The hosts that the program was refused.
    pub(super) refused: BTreeSet<String>,
    /// The gateway's origin and the provider's, so that an error names the server that the operator knows.
    addresses: Option<(String, String)>,
}

impl<'a> Session<'a> {
    pub(super) fn open(
        grant: &'a Grant,
        route: Option<&'a Route>,
        work_dir: &'a WorkDir,
    ) -> Result<Self, Broken> {
        if work_dir.is_remote() {
            return Err(Broken(format!(
                "the {} preset can't run on another machine: run the worker there, or \
                 choose another `kind` under [computer]",
                grant.preset.name
            )));
        }
        // The run's own folder goes beside the working directory. There it is not committed, stays out of the
        // agent's lasting home, and is cleaned up with the working directory.
        let beside = work_dir.folder().parent().unwrap_or(work_dir.folder());
        let mut session = Self {
            grant,
            route,
            halt: None,
            refused: BTreeSet::new(),
            addresses: None,
            work_dir,
            own: Own::new_in(beside).map_err(no_folder)?,
            loan: grant
                .login
                .as_ref()
                .filter(|_| route.is_none())
                .map(|login| login.loan()),
            secrets: Secrets::default(),
            reader: (grant.preset.reader)(),
            report: Report::default(),
        };
        (grant.secrets().iter()).for_each(|key| session.secrets.add(key));
        session.level().map_err(no_folder)?;
        Ok(session)
    }

    /// Builds the command that runs the program. If given, `args` replaces the usual arguments.
    pub(super) fn command(
        &self,
        request: &Request<'_>,
        door: Option<ModelDoor>,
        args: Option<&str>,
    ) -> Result<Run, Broken> {
        let (grant, preset) = (self.grant, self.grant.preset);
        let gate = self.route.zip(door.as_ref()).map(|(route, door)| Gate {
            route,
            url: format!(
                "http://{}{}",
                door.address,
                route.base.path().trim_end_matches('/')
            ),
            token: &door.api.token,
            provider_tools: grant.provider_tools,
            settings: grant.settings_json().ok().filter(|it| it.is_object()),
        });
        let token = gate
            .as_ref()
            .map(|gate| (gate.route.variable.clone(), gate.token.to_owned()));
        let invocation = (preset.invoke)(&Occasion {
            gate,
            model: grant.model.as_deref(),
            own: self.own.path(),
            is_sandboxed: self.work_dir.is_sandboxed(),
            is_checkout: request.is_checkout,
            inputs: request.inputs,
            cap: request.cap,
            bare: grant.bare,
            has_login: self.loan.as_ref().is_some_and(Loan::is_lent),
            has_variable: &|name| grant.env.contains_key(name),
        });
        let settings = grant
            .settings
            .as_deref()
            .filter(|_| !invocation.has_their_settings);
        let settings = settings.unwrap_or(invocation.settings.as_bytes());
        (self.own.write(preset.settings, settings))
            .and_then(|()| self.own.write(PROMPT, request.prompt.as_bytes()))
            .and_then(|()| self.own.make_folder(preset.logs.unwrap_or_default()))
            .map_err(no_folder)?;

        // Find the program for each run, since it may be installed or upgraded while the worker runs.
        let Program { mut argv, needs } = Program::find(&grant.program, &grant.path);
        match args {
            Some(args) => argv.push(args.to_owned()),
            None => {
                argv.extend_from_slice(&invocation.args);
                argv.extend(grant.args.iter().map(|arg| invocation.fill(arg)));
            }
        }
        let given = grant.variables(self.route).into_iter();
        let given = given.map(|(name, value)| (name, invocation.fill(&value)));
        let shown = needs.into_iter().chain(grant.mounts.clone());
        // Mounted first, so that a computer which can't mount this folder reports that before other mounts.
        let own = std::iter::once((self.own.path().to_owned(), true));
        let mounts = own.chain(shown.map(|path| (path, false)));
        Ok(Run {
            argv,
            env: invocation
                .env
                .iter()
                .cloned()
                .chain(given)
                .chain(token)
                .collect(),
            deadline: request.deadline,
            max_stdout_bytes: STDOUT_BYTES as usize,
            model: door,
            mounts: (mounts.map(|(path, writable)| Mount { path, writable })).collect(),
            ..Run::default()
        })
    }

    /// Runs the program to its end. `watch` is called whenever the report may have changed, and returns
    /// whether to stop the program.
    pub(super) async fn run(
        &mut self,
        request: &Request<'_>,
        upstream: Option<&mut Upstream<'_>>,
        mut watch: impl FnMut(&mut Report) -> bool + Send,
        cancel: impl Future<Output = ()> + Send,
    ) -> Result<Output, Broken> {
        let (work_dir, stop) = (self.work_dir, CancellationToken::new());
        let (door, calls) = match upstream {
            Some(_) => Some(work_dir.model_door().await?).unzip(),
            None => (None, None),
        };
        self.addresses = door.as_ref().zip(self.route).map(|(door, route)| {
            (
                format!("http://{}", door.address),
                route.base.origin().ascii_serialization(),
            )
        });
        let (sender, mut lines) = mpsc::unbounded_channel();
        let (feed, input) = mpsc::unbounded_channel();
        let run = Run {
            lines: Some(sender),
            input: Some(input),
            ..self.command(request, door, None)?
        };
        let mut given = self.grant.args.iter().chain(self.grant.env.values());
        let is_named = given.any(|it| it.contains(acp::MODEL));
        let opening = Opening {
            prompt: request.prompt,
            folder: work_dir.path(),
            model: self.grant.model.as_deref().filter(|_| !is_named),
            is_sandboxed: work_dir.is_sandboxed(),
        };
        self.reader.begin(&opening, &mut self.report);

        let mut halt = None;
        let serving = async {
            if let (Some(upstream), Some(mut calls)) = (upstream, calls) {
                let (why, _unanswered) = upstream.serve(&mut calls).await;
                halt = Some(why);
                stop.cancel();
                pending::<()>().await;
            }
            pending().await
        };
        let running = async {
            let stopped = async {
                stop.run_until_cancelled(cancel).await;
            };
            tokio::select! {
                output = Box::pin(work_dir.run(run, stopped)) => output,
                never = Box::pin(serving) => never,
            }
        };
        let reading = async {
            let (mut ticks, mut feed) = (tokio::time::interval(TICK), Some(feed));
            loop {
                for said in self.report.input.drain(..) {
                    feed.as_ref().map(|feed| feed.send(said.into_bytes()));
                }
                feed.take_if(|_| self.report.is_input_whole);
                tokio::select! {
                    line = lines.recv() => {
                        let Some(line) = line else { break };
                        self.reader.line(&line, &mut self.report);
                        if !self.report.entries.is_empty() {
                            self.read_logs();
                        }
                    }
                    _ = ticks.tick() => {
                        self.read_logs();
                        // A failed sync is retried on the next tick, and reported at the end.
                        let _ = self.level();
                    }
                }
                self.note_refusals();
                self.scrub_entries();
                if watch(&mut self.report) || self.report.is_over {
                    stop.cancel();
                }
            }
        };
        let output = tokio::join!(running, reading).0;
        self.halt = halt;
        output
    }

    /// How the run ended, or `None` if gitcrew stopped the program before it reported an ending.
    pub(super) fn ending(
        &mut self,
        output: &Output,
        upstream: Option<&mut Upstream<'_>>,
        now: Timestamp,
    ) -> Option<Ending> {
        self.read_logs();
        self.note_refusals();
        let code = match output.end {
            End::Exited(code) => Some(code),
            _ => None,
        };
        let stderr = &output.stderr;
        let told = (self.reader).end(&Exit { code, stderr, now }, &mut self.report);
        let is_acp = self.grant.preset.name == acp::PRESET.name;
        let is_unused = upstream
            .as_ref()
            .is_some_and(|it| it.calls == 0 && it.refused.is_none());
        let refused = upstream.and_then(|upstream| upstream.refused.take());
        let told = match (
            told,
            self.halt.take_if(|halt| matches!(halt, Halt::Ending(_))),
        ) {
            // The protocol has no code for a provider's refusal, and some agents pass one off as their answer.
            (Some(Ending::Answer(_) | Ending::Failed(_)), _) if is_acp && refused.is_some() => {
                refused
            }
            (Some(Ending::Answer(answer)), _) => Some(Ending::Answer(answer)),
            (_, Some(Halt::Ending(ending))) => Some(ending),
            _ if self.halt.is_some() => return None,
            (Some(Ending::Failed(why)), _) if is_acp && is_unused => {
                Some(Ending::Refused(format!("{why}; {UNUSED}")))
            }
            (told, _) => told,
        };
        let has_started = self.report.has_started;
        self.report.is_whole |= code.is_some_and(|code| code != 0) && !has_started;
        self.scrub_entries();

        let stdout = String::from_utf8_lossy(&output.stdout);
        let words = [stderr.trim(), stdout.trim()];
        let words = words.into_iter().find(|words| !words.is_empty());
        let words = words.map_or(String::new(), |words| format!(": {words}"));
        let ending = match (told, output.end) {
            (Some(ending), _) => ending,
            (None, End::Exited(126 | 127)) if !has_started => Ending::Denied(
                format!(
                    "it can't be started (install it, or set `program` and `mounts` under [cli]){words}"
                ),
                Cure::Settings,
            ),
            (None, End::Exited(code @ 1..)) if !has_started => {
                Ending::Refused(format!("it exited with {code} as it started{words}"))
            }
            (None, End::Exited(code)) => {
                Ending::Failed(format!("it exited with {code} and gave no result{words}"))
            }
            (None, End::Signalled(signal)) => {
                Ending::Failed(format!("it was killed by signal {signal}{words}"))
            }
            (None, End::Overflowed) => {
                Ending::Failed(limits::too_large("its stdout", STDOUT_BYTES))
            }
            (None, End::TimedOut | End::Cancelled) => return None,
        };
        let notice = Refusals::notice(&Vec::from_iter(self.refused.iter().cloned()));
        let notice = notice.map_or(String::new(), |notice| format!(" ({notice})"));
        let named = |why: String| {
            let why = match &self.addresses {
                Some((inside, real)) => why.replace(inside, real),
                None => why,
            } + &notice;
            let why = text::abridge(&self.secrets.scrub(&why), limits::ERROR_BYTES / 2);
            format!("{}: {why}", self.grant.name())
        };
        Some(match ending {
            Ending::Answer(answer) => Ending::Answer(self.secrets.scrub(&answer)),
            Ending::Failed(why) => Ending::Failed(named(why)),
            Ending::Paused(why, until) => Ending::Paused(named(why), until),
            Ending::Denied(why, cure) => Ending::Denied(named(why), cure),
            Ending::Refused(why) => Ending::Refused(named(why)),
            Ending::OverBudget => Ending::OverBudget,
        })
    }

    /// Names each refused host in the transcript, once.
    fn note_refusals(&mut self) {
        let mut hosts = self.work_dir.refusals.take();
        hosts.retain(|host| self.refused.len() < MOST_REFUSED && self.refused.insert(host.clone()));
        if let Some(notice) = Refusals::notice(&hosts) {
            self.report.say(Kind::Note, &format!("gitcrew: {notice}"));
        }
    }

    fn read_logs(&mut self) {
        if let Some(folder) = self.grant.preset.logs {
            let (reader, report) = (&mut self.reader, &mut self.report);
            (self.own).follow(folder, |file, line| reader.log(file, line, report));
        }
    }

    fn level(&mut self) -> io::Result<()> {
        let loan = self.loan.as_mut();
        loan.map_or(Ok(()), |loan| loan.level(&self.own, &mut self.secrets))
    }

    fn scrub_entries(&mut self) {
        if !self.report.entries.is_empty() {
            // The program may have refreshed its tokens since the last tick.
            let _ = self.level();
        }
        for entry in &mut self.report.entries {
            entry.text = self.secrets.scrub(&entry.text);
        }
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        if let (Err(error), Some(login)) = (self.level(), &self.grant.login) {
            tracing::warn!(
                "a refreshed login can't be written to {}, so you may have to log in again: {error}",
                login.original.display()
            );
        }
    }
}

fn no_folder(error: io::Error) -> Broken {
    Broken(format!("can't prepare the coding agent's folder: {error}"))
}
