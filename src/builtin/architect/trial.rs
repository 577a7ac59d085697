//! Runs generated code on one input in the sandbox, and enforces its limits from outside.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::StatusCode;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::time::{Instant, timeout_at};

use super::asking::Asker;
use super::completions;
use super::record::Trial;

use crate::attempt::Failure;
use crate::computer::{Broken, Computers, Guard, Piped, Run, WorkDir};
use crate::format::checkpoint::Part;
use crate::format::{document, text};
use crate::gateway::{Api, Call, Calls, Carried, Gateway, refusal};
use crate::process::End;

/// The owner of the computer on which trials run. No real agent can have this id, so none shares its home.
const OWNER: &str = "_trial";
const HARNESS: (&str, &str) = ("harness.py", include_str!("harness.py"));
const MEMORY_BYTES: u64 = 512 << 20;
const PROCESSES: u32 = 64;
const OUTPUT_BYTES: usize = 64 * 1024;
const MOST_CALLS: u32 = 10;
const REQUEST_BYTES: usize = 192 * 1024;
const LINE_BYTES: u64 = 64 * 1024;
/// How much of each stream the record keeps.
const KEPT_BYTES: usize = 3_000;
/// Long enough for a computer to start.
const PROBE_DEADLINE: Duration = Duration::from_secs(120);

pub(super) struct Lab(Computers);

/// A line from `harness.py`.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Told {
    Stdout(Part),
    Stderr(Part),
    /// The next bytes of the connection with this number.
    Sent(u32, Part),
    Trespass(Part),
    Exit(i32),
}

#[derive(Default)]
struct Seen {
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    exit_code: Option<i32>,
}

impl Lab {
    pub(super) fn new(computers: &Computers) -> Self {
        Self(computers.confined(MEMORY_BYTES, PROCESSES))
    }

    pub(super) async fn probe(&self) -> Result<(), Failure> {
        self.0.can_run().map_err(broken)?;
        let work_dir = self.0.work_dir(OWNER).await.map_err(broken)?;
        let run = Run {
            deadline: PROBE_DEADLINE,
            max_stdout_bytes: OUTPUT_BYTES,
            ..python(&["-c", "import sys; sys.exit(sys.version_info < (3, 9))"])
        };
        match work_dir
            .run(run, std::future::pending())
            .await
            .map_err(broken)?
            .end
        {
            End::Exited(0) => Ok(()),
            _ => Err(Failure::not_now(
                "the architect runs what it writes, and its sandbox has no python3 of version 3.9 or later: install your system's package, or name Python's folder in `read_only` under [computer] in worker.toml",
            )),
        }
    }

    pub(super) async fn run(
        &self,
        asker: Asker<'_>,
        code: &str,
        input: &str,
        seconds: usize,
    ) -> Result<Trial, Failure> {
        let work_dir = self.0.work_dir(OWNER).await.map_err(broken)?;
        furnish(&work_dir, code)
            .map_err(|error| Failure::not_now(format!("can't lay out a desk: {error}")))?;
        work_dir.upload().await.map_err(broken)?;
        let piped = work_dir.spawn(python(&[HARNESS.0])).await.map_err(broken)?;
        let Piped {
            mut stdin,
            stdout,
            guard,
        } = piped;
        let ((api, calls), mut seen, mut model_calls) = (Api::new(), Seen::default(), 0);
        let token = api.token.clone();
        let (carried, mut replies) = Carried::new(Gateway {
            api: Some(api),
            ..Gateway::default()
        });
        let feed = async {
            send(&mut stdin, &(input, token)).await;
            while let Some((number, bytes)) = replies.recv().await {
                send(&mut stdin, &(number, STANDARD.encode(bytes))).await;
            }
            std::future::pending().await
        };
        let fault = tokio::select! {
            fault = seen.follow(stdout, &guard, carried) => fault,
            fault = answer(calls, asker, seconds, &mut model_calls) => Some(fault?),
            never = feed => never,
        };
        // This kills every process that the run started.
        drop(guard);
        let kept = |bytes: &[u8]| {
            let said = asker.attempt.secrets.scrub(&String::from_utf8_lossy(bytes));
            text::abridge(&said, KEPT_BYTES)
        };
        Ok(Trial {
            stdout: kept(&seen.stdout),
            stderr: kept(&seen.stderr),
            exit_code: seen.exit_code,
            model_calls,
            fault,
        })
    }
}

/// Answers the code's calls to its model until the code is out of time or of calls, and says which.
/// `answered` counts the calls that got the model's reply.
async fn answer(
    mut calls: Calls,
    asker: Asker<'_>,
    seconds: usize,
    answered: &mut u32,
) -> Result<String, Failure> {
    let mut count = 0;
    let mut deadline = Instant::now() + Duration::from_secs(seconds as u64);
    loop {
        let next = async {
            let Some(Call { request, reply, .. }) = calls.recv().await else {
                return std::future::pending().await;
            };
            let is_chat = request.uri().path() == "/v1/chat/completions";
            (
                is_chat,
                Call::json(request.into_body(), REQUEST_BYTES).await,
                reply,
            )
        };
        let Ok((is_chat, body, reply)) = timeout_at(deadline, next).await else {
            return Ok(format!(
                "was still running after {}",
                text::count(seconds, "second")
            ));
        };
        let began = Instant::now();
        let response = match body {
            _ if !is_chat => refusal(StatusCode::NOT_FOUND, "use /chat/completions"),
            Err(why) => refusal(StatusCode::BAD_REQUEST, &why),
            Ok(_) if count == MOST_CALLS => {
                return Ok(format!("called the model more than {MOST_CALLS} times"));
            }
            Ok(body) => {
                count += 1;
                completions::answer(asker, body).await?
            }
        };
        *answered += u32::from(response.status().is_success());
        // Time spent waiting for the model doesn't count against the code.
        deadline += began.elapsed();
        let _ = reply.send(response);
    }
}

impl Seen {
    /// Follows the harness until the run ends, and returns why the run failed, if it did.
    async fn follow(
        &mut self,
        stdout: impl AsyncRead + Unpin,
        guard: &Guard,
        mut carried: Carried,
    ) -> Option<String> {
        let (mut lines, mut line) = (BufReader::new(stdout), Vec::new());
        let fault = loop {
            line.clear();
            // A line that can't be read is no JSON, and stderr says why.
            let _ = (&mut lines)
                .take(LINE_BYTES)
                .read_until(b'\n', &mut line)
                .await;
            match serde_json::from_slice(&line) {
                Ok(Told::Stdout(chunk)) => self.stdout.extend(&*chunk.bytes),
                Ok(Told::Stderr(chunk)) => self.stderr.extend(&*chunk.bytes),
                Ok(Told::Sent(number, chunk)) => carried.take(number, &chunk.bytes).await,
                Ok(Told::Trespass(path)) => {
                    let path =
                        text::one_line(text::head(&String::from_utf8_lossy(&path.bytes), 200));
                    break format!("tried to open {path}, which is outside its folder");
                }
                Ok(Told::Exit(code)) => return self.ended(code),
                Err(_) => {
                    let said = guard.stderr();
                    let why = said.trim().lines().last().unwrap_or("it was killed");
                    let why = why.trim_start_matches("gitcrew: the program was ended: ");
                    break format!("was stopped: {}", text::one_line(text::head(why, 200)));
                }
            }
            if self.stdout.len() + self.stderr.len() > OUTPUT_BYTES {
                break format!("printed more than {} KiB", OUTPUT_BYTES / 1024);
            }
        };
        Some(fault)
    }

    fn ended(&mut self, code: i32) -> Option<String> {
        self.exit_code = (code >= 0).then_some(code);
        match code {
            0 if self.stdout.trim_ascii().is_empty() => Some("printed nothing".to_owned()),
            0 => None,
            1.. if self.stderr.trim_ascii_end().ends_with(b"\nMemoryError") => Some(format!(
                "ran out of its {} MB of memory",
                MEMORY_BYTES >> 20
            )),
            1.. => Some(format!("exited with {code}")),
            _ => Some(format!("was killed by signal {}", code.unsigned_abs())),
        }
    }
}

/// Ignores write errors: if the harness isn't listening, its next line or its silence tells why.
async fn send(stdin: &mut (impl AsyncWrite + Unpin), value: &impl Serialize) {
    let line = format!("{}\n", document::raw(value));
    let _ = stdin.write_all(line.as_bytes()).await;
}

fn furnish(work_dir: &WorkDir, code: &str) -> std::io::Result<()> {
    // Nothing that one run leaves in the home may pile up, or reach the next.
    if let Some(home) = work_dir.home_files().transpose()? {
        for name in home.entries()?.flatten().map(|entry| entry.file_name()) {
            let _ = home
                .remove_file(&name)
                .or_else(|_| home.remove_dir_all(&name));
        }
    }
    let files = work_dir.files()?;
    files.write(HARNESS.0, HARNESS.1)?;
    files.write("agent.py", code)
}

fn python(args: &[&str]) -> Run {
    let argv = ["python3", "-I", "-S"].iter().chain(args);
    Run {
        argv: argv.map(ToString::to_string).collect(),
        ..Run::default()
    }
}

fn broken(why: Broken) -> Failure {
    Failure::not_now(why.0)
}
