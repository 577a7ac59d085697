//! Runs generated code on one input in the sandbox, and enforces its limits from outside.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::time::{Instant, timeout_at};

use super::asking::Asker;
use super::record::Trial;
use super::relay;
use crate::attempt::Failure;
use crate::computer::{Broken, Computers, Piped, Run, WorkDir};
use crate::format::checkpoint::Part;
use crate::format::{document, text};
use crate::process::End;

/// The owner of the computer on which trials run. No real agent can have this id, so none shares its home.
const OWNER: &str = "_trial";
const HARNESS: (&str, &str) = ("harness.py", include_str!("harness.py"));
const MEMORY_BYTES: u64 = 512 << 20;
const PROCESSES: u32 = 64;
const OUTPUT_BYTES: usize = 64 * 1024;
const MOST_CALLS: u32 = 10;
const LINE_BYTES: u64 = 256 * 1024;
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
    Request(Part),
    Trespass(Part),
    Exit(i32),
}

#[derive(Default)]
struct Seen {
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    calls: u32,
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
        let mut seen = Seen::default();
        let fault = seen.follow(piped, asker, input, seconds).await?;
        let kept = |bytes: &[u8]| {
            let said = asker.attempt.secrets.scrub(&String::from_utf8_lossy(bytes));
            text::abridge(&said, KEPT_BYTES)
        };
        Ok(Trial {
            stdout: kept(&seen.stdout),
            stderr: kept(&seen.stderr),
            exit_code: seen.exit_code,
            model_calls: seen.calls,
            fault,
        })
    }
}

impl Seen {
    /// Follows the harness until the run ends, and returns why the run failed, if it did. Dropping `piped`
    /// kills every process that the run started.
    async fn follow(
        &mut self,
        piped: Piped,
        asker: Asker<'_>,
        input: &str,
        seconds: usize,
    ) -> Result<Option<String>, Failure> {
        let Piped {
            mut stdin,
            stdout,
            guard,
        } = piped;
        let (mut lines, mut line) = (BufReader::new(stdout), Vec::new());
        let mut deadline = Instant::now() + Duration::from_secs(seconds as u64);
        send(&mut stdin, &input, deadline).await;
        let fault = loop {
            line.clear();
            let mut bounded = (&mut lines).take(LINE_BYTES);
            let read = timeout_at(deadline, bounded.read_until(b'\n', &mut line)).await;
            if read.is_err() || Instant::now() > deadline {
                break format!("was still running after {}", text::count(seconds, "second"));
            }
            match serde_json::from_slice(&line) {
                Ok(Told::Stdout(chunk)) => self.stdout.extend(&*chunk.bytes),
                Ok(Told::Stderr(chunk)) => self.stderr.extend(&*chunk.bytes),
                Ok(Told::Request(_)) if self.calls == MOST_CALLS => {
                    break format!("called the model more than {MOST_CALLS} times");
                }
                Ok(Told::Request(body)) => {
                    self.calls += 1;
                    let began = Instant::now();
                    let answer = relay::answer(asker, &body.bytes).await?;
                    // Time spent waiting for the model doesn't count against the code.
                    deadline += began.elapsed();
                    send(&mut stdin, &answer, deadline).await;
                }
                Ok(Told::Trespass(path)) => {
                    let path =
                        text::one_line(text::head(&String::from_utf8_lossy(&path.bytes), 200));
                    break format!("tried to open {path}, which is outside its folder");
                }
                Ok(Told::Exit(code)) => return Ok(self.ended(code)),
                Err(_) if line.len() as u64 == LINE_BYTES => {
                    break "sent the model too long a request".to_owned();
                }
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
        Ok(Some(fault))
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
async fn send(stdin: &mut (impl AsyncWrite + Unpin), value: &impl Serialize, deadline: Instant) {
    let line = format!("{}\n", document::raw(value));
    let _ = timeout_at(deadline, stdin.write_all(line.as_bytes())).await;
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
