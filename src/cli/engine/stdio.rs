//! This process's stdin and stdout, as the link to the program that started it with `work --stdio`.

use std::io::{self, BufReader};
use std::sync::LazyLock;

use crate::executor::program::Link;

/// The first call starts reading stdin.
pub(in crate::cli) fn link() -> &'static Link {
    static LINK: LazyLock<Link> =
        LazyLock::new(|| Link::new(BufReader::new(io::stdin()), io::stdout()));
    &LINK
}
