//! Holds a sandbox to its limits by measuring its processes from outside.
//!
//! Resource limits can't: the one on processes doesn't bind root, and those on memory bind each
//! process alone and count what node or a JVM only reserves.

use std::fs;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::mpsc;

use super::describe;
use crate::config::computer::{ComputerConfig, Kind};

const INTERVAL: Duration = Duration::from_millis(20);
/// Bubblewrap's own, outside and inside the sandbox.
const OVERHEAD: usize = 2;

/// Room for the user's other threads, which count against a ceiling before Linux 5.14.
const HEADROOM: u32 = 2048;

/// How many processes the kernel lets a sandbox reach between two measurements, unless it is root's.
pub(super) fn ceiling(config: &ComputerConfig) -> Option<u32> {
    let most = config.processes.filter(|_| config.kind == Kind::Bubblewrap);
    most.map(|most| most.saturating_add(HEADROOM))
}

/// Resolves, with the reason in `why`, once `root` and its descendants are over a limit.
pub(super) async fn exceeded(
    root: Arc<OnceLock<u32>>,
    config: &ComputerConfig,
    why: Arc<OnceLock<String>>,
) {
    let (tell, mut told) = mpsc::channel(1);
    // Each has a thread of its own, which a busy runtime can't delay. Reading a process's memory
    // waits while it forks, and a crowd must be counted meanwhile.
    for limits in [(config.memory_bytes, None), (None, config.processes)] {
        let (root, found, tell) = (root.clone(), why.clone(), tell.clone());
        let watch = move || watch(&root, limits, &found, &tell);
        if limits != (None, None)
            && let Err(error) = std::thread::Builder::new().spawn(watch)
        {
            return drop(why.set(format!("its limits could not be watched: {error}")));
        }
    }
    drop(tell);
    told.recv().await;
    why.get_or_init(|| "its limits could not be watched".to_owned());
}

fn watch(
    root: &OnceLock<u32>,
    (memory_bytes, processes): (Option<u64>, Option<u32>),
    why: &OnceLock<String>,
    tell: &mpsc::Sender<()>,
) {
    // Root has no ceiling, but may put this thread ahead of a crowd of processes.
    // SAFETY: `setpriority` touches no memory. On Linux, 0 names the calling thread.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, -20) };
    while !tell.is_closed() {
        std::thread::sleep(INTERVAL);
        let mut family = Vec::from_iter(root.get().copied());
        if let Some(excess) = measure(&mut family, memory_bytes, processes) {
            let _ = why.set(excess);
            kill_groups(&family);
            let _ = tell.try_send(());
            return;
        }
    }
}

/// At one stroke. The sandbox's own end has to wait for its turn among the crowd, which grows meanwhile.
fn kill_groups(family: &[u32]) {
    for pid in family.iter().rev().map(|pid| pid.cast_signed()) {
        // SAFETY: neither call touches memory. Only a group that one of the family leads is signalled.
        unsafe {
            if libc::getpgid(pid) == pid {
                libc::killpg(pid, libc::SIGKILL);
            }
        }
    }
}

/// Adds to `family` the descendants that it finds.
fn measure(
    family: &mut Vec<u32>,
    memory_bytes: Option<u64>,
    processes: Option<u32>,
) -> Option<String> {
    let (mut next, mut more_threads) = (0, 0);
    while let Some(pid) = family.get(next).copied() {
        next += 1;
        let threads = fs::read_dir(format!("/proc/{pid}/task"));
        for (number, thread) in threads.into_iter().flatten().flatten().enumerate() {
            more_threads += number.min(1);
            let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            family.extend(children.split_whitespace().flat_map(str::parse::<u32>));
            if let Some(most) = processes
                && family.len() + more_threads > most as usize + OVERHEAD
            {
                return Some(format!("it had more than {most} processes and threads"));
            }
        }
    }
    let most = memory_bytes?;
    let resident = |pid: &u32| bytes(*pid, "status", &["RssAnon", "RssShmem", "VmSwap"]);
    // Slower to read, but counts once what a process shares with its forks.
    let share = |pid: &u32| {
        bytes(*pid, "smaps_rollup", &["Pss_Anon", "Pss_Shmem", "SwapPss"]).or_else(|| resident(pid))
    };
    let is_over = family.iter().filter_map(resident).sum::<u64>() > most
        && family.iter().filter_map(share).sum::<u64>() > most;
    is_over.then(|| format!("it used more than {} of memory", describe::size(most)))
}

/// The sum of some `Name: 12 kB` lines of a process's file.
fn bytes(pid: u32, file: &str, names: &[&str]) -> Option<u64> {
    // A process's name, which is in `status`, needn't be UTF-8.
    let text = fs::read(format!("/proc/{pid}/{file}")).ok()?;
    let text = String::from_utf8_lossy(&text);
    let field = |name: &&str| {
        let value = text
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
        Some(value.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
    };
    names.iter().map(field).sum()
}
