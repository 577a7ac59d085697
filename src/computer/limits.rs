//! Enforces a sandbox's memory and process limits by measuring its processes from outside.
//!
//! `setrlimit` isn't enough. Its process limit doesn't apply to root. Its memory limits apply to
//! each process separately, and count memory that node or a JVM only reserves.

use std::fs;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::mpsc;

use super::describe;
use crate::config::computer::{ComputerConfig, Kind};

const INTERVAL: Duration = Duration::from_millis(20);
/// Bubblewrap's own two processes, one outside the sandbox and one inside.
const OVERHEAD: usize = 2;

/// Room for the user's other threads, which count against the kernel's process limit before Linux 5.14.
const HEADROOM: u32 = 2048;

/// The kernel's process limit for a sandbox, which caps its growth between two measurements. The
/// kernel doesn't apply it to root.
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
    // Each limit is watched on its own thread, which a busy runtime can't delay. Reading a
    // process's memory blocks while it forks, and a fork bomb must still be counted meanwhile.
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
    // The kernel's process limit doesn't apply to root, but root may schedule this thread ahead of
    // a fork bomb.
    // SAFETY: `setpriority` touches no memory. On Linux, 0 names the calling thread.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, -20) };
    while !tell.is_closed() {
        std::thread::sleep(INTERVAL);
        let mut tree = Vec::from_iter(root.get().copied());
        if let Some(excess) = measure(&mut tree, memory_bytes, processes) {
            let _ = why.set(excess);
            kill_groups(&tree);
            let _ = tell.try_send(());
            return;
        }
    }
}

/// Kills whole process groups at once. The sandbox's normal shutdown would have to compete for the
/// CPU with a fork bomb, which grows meanwhile.
fn kill_groups(tree: &[u32]) {
    for pid in tree.iter().rev().map(|pid| pid.cast_signed()) {
        // SAFETY: neither call touches memory. Only a group whose leader is in the process tree is signalled.
        unsafe {
            if libc::getpgid(pid) == pid {
                libc::killpg(pid, libc::SIGKILL);
            }
        }
    }
}

/// Says which limit the process tree exceeds, if any. Adds the descendants that it finds to `tree`.
fn measure(
    tree: &mut Vec<u32>,
    memory_bytes: Option<u64>,
    processes: Option<u32>,
) -> Option<String> {
    let (mut next, mut more_threads) = (0, 0);
    while let Some(pid) = tree.get(next).copied() {
        next += 1;
        let threads = fs::read_dir(format!("/proc/{pid}/task"));
        for (number, thread) in threads.into_iter().flatten().flatten().enumerate() {
            more_threads += number.min(1);
            let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            tree.extend(children.split_whitespace().flat_map(str::parse::<u32>));
            if let Some(most) = processes
                && tree.len() + more_threads > most as usize + OVERHEAD
            {
                return Some(format!("it had more than {most} processes and threads"));
            }
        }
    }
    let most = memory_bytes?;
    let resident = |pid: &u32| bytes(*pid, "status", &["RssAnon", "RssShmem", "VmSwap"]);
    // PSS is slower to read, but counts memory that a process shares with its forks only once.
    let share = |pid: &u32| {
        bytes(*pid, "smaps_rollup", &["Pss_Anon", "Pss_Shmem", "SwapPss"]).or_else(|| resident(pid))
    };
    let is_over = tree.iter().filter_map(resident).sum::<u64>() > most
        && tree.iter().filter_map(share).sum::<u64>() > most;
    is_over.then(|| format!("it used more than {} of memory", describe::size(most)))
}

/// The sum, in bytes, of the `Name: 12 kB` lines with these `names` in `/proc/PID/FILE`.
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
