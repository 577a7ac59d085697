//! What the README and the manual show really works. `ledger` lists how every `sh` block is tested.

mod files;
mod guides;
mod ledger;
mod links;
mod pages;
mod shell;
mod syntax;
mod tutorials;

pub(crate) use pages::{block, sh};
pub(crate) use shell::{run, start, swap, use_model};
#[cfg(target_os = "linux")]
pub(crate) use tutorials::assert_shows;
