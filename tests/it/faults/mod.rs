//! Fault injection with real processes and real git.

mod host;
mod rig;
mod servers;

mod archives;
mod checkouts;
mod claims;
mod crashes;
mod descendants;
mod disks;
mod edits;
mod files;
mod gitea;
mod hostile;
mod leases;
mod limits;
mod partition;
mod rates;
mod refusals;
mod rewinds;
mod shell_loop;
mod signing;
mod soak;
mod state_folder;
mod surroundings;
mod transports;
mod trust;

pub(crate) use claims::with_clock;
pub(crate) use leases::IN_STEP;
pub(crate) use rig::Rig;
