//! Passes the notices from this process's own commits to a listener, which delivers them to people.

use std::sync::{Arc, OnceLock};

use crate::rules::report::notices::{Kind, Notice};

/// The writer calls these methods between pushes, so they must not block.
pub(crate) trait Listener: Send + Sync {
    fn wants(&self, kind: Kind) -> bool;

    /// Returns whether any notice was accepted for delivery.
    fn hear(&self, notices: &[Notice]) -> bool;
}

/// Shared by a queue and its writer.
pub(super) type Slot = Arc<OnceLock<Box<dyn Listener>>>;
