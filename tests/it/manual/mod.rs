//! What the README and the manual show really works. `ledger` accounts for every `sh` block.

mod files;
mod guides;
mod ledger;
mod links;
mod pages;
mod shell;
mod syntax;

pub(crate) use pages::{block, sh};
pub(crate) use shell::{run, start, swap, use_model};
