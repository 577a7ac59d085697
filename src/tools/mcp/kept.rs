//! An agent's choice of tools, as kept in a checkpoint and in its home. Others can write to both,
//! so what is read counts only as far as the catalogue allows it.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::time::Duration;

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use serde_json::{Value, json};

use super::MAX_TOOLS;
use crate::computer::{Run, WorkDir};
use crate::mcp_client::{Catalogue, Pick};
use crate::process::End;

const FILE: &str = ".gitcrew-mcp.json";
const MAX_BYTES: usize = 64 * 1024;
const DEADLINE: Duration = Duration::from_secs(30);

pub(super) fn read(catalogue: &Catalogue, kept: &Value) -> Vec<Pick> {
    let names = kept["tools"].as_array().into_iter().flatten();
    let picks = names.filter_map(|name| catalogue.pick(name.as_str()?).ok());
    let single = picks.filter(|pick| pick.tool.is_some());
    single.take(MAX_TOOLS).collect()
}

pub(super) fn write<'a>(picks: impl IntoIterator<Item = &'a Pick>) -> Value {
    let names: Vec<_> = picks.into_iter().map(Pick::to_string).collect();
    json!({ "tools": names })
}

/// The tools that the agent added in earlier tasks, latest first. A missing or corrupt file counts as empty.
pub(super) async fn load(catalogue: &Catalogue, work_dir: &WorkDir) -> Vec<Pick> {
    let bytes = match work_dir.home_files() {
        Some(home) => home.and_then(|home| read_file(&home)),
        None => on_computer(work_dir, "cat", None).await,
    };
    let kept = serde_json::from_slice(&bytes.unwrap_or_default()).unwrap_or_default();
    read(catalogue, &kept)
}

/// Updates the saved choice. The file is read afresh, since the agent may be working on another task too.
pub(super) async fn change(
    catalogue: &Catalogue,
    work_dir: &WorkDir,
    removed: &[Pick],
    added: &BTreeSet<Pick>,
) {
    let mut old = load(catalogue, work_dir).await;
    old.retain(|old| !removed.iter().chain(added).any(|pick| pick.covers(old)));
    let new = write(added.iter().chain(&old).take(MAX_TOOLS)).to_string();
    let written = match work_dir.home_files() {
        Some(home) => home.and_then(|home| write_file(&home, &new)),
        None => on_computer(work_dir, "tee", Some(new.into()))
            .await
            .map(drop),
    };
    if let Err(error) = written {
        tracing::warn!("the agent's choice of MCP tools won't last to its next task: {error}");
    }
}

fn read_file(home: &Dir) -> io::Result<Vec<u8>> {
    // The agent may have put a pipe in the file's place.
    let mut options = OpenOptions::new();
    let file = home.open_with(FILE, options.read(true).custom_flags(libc::O_NONBLOCK))?;
    let mut bytes = Vec::new();
    file.take(MAX_BYTES as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn write_file(home: &Dir, text: &str) -> io::Result<()> {
    let draft = format!("{FILE}.{}", uuid::Uuid::new_v4());
    home.write(&draft, text)?;
    home.rename(&draft, home, FILE).inspect_err(|_| {
        let _ = home.remove_file(&draft);
    })
}

/// Runs `program` on the file, for a home that is on another machine.
async fn on_computer(
    work_dir: &WorkDir,
    program: &str,
    stdin: Option<Vec<u8>>,
) -> io::Result<Vec<u8>> {
    let run = Run {
        argv: vec![program.to_owned(), format!("{}/{FILE}", work_dir.home())],
        stdin,
        deadline: DEADLINE,
        max_stdout_bytes: MAX_BYTES,
        ..Run::default()
    };
    let output = work_dir.run(run, std::future::pending()).await;
    let output = output.map_err(io::Error::other)?;
    match output.end {
        End::Exited(0) => Ok(output.stdout),
        _ => Err(io::Error::other(output.stderr)),
    }
}
