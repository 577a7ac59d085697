//! How a process hears of what its own commits should tell people.

use std::sync::{Arc, OnceLock};

use crate::rules::report::notices::{Kind, Notice};

/// The writer calls it between two pushes, so nothing here may wait.
pub(crate) trait Listener: Send + Sync {
    fn wants(&self, kind: Kind) -> bool;

    /// Returns whether any of them was taken for delivery.
    fn hear(&self, notices: &[Notice]) -> bool;
}

/// Shared by a queue and its writer.
pub(super) type Slot = Arc<OnceLock<Box<dyn Listener>>>;
