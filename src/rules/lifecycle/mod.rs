//! A task's life: being added, claimed, renewed, finished, steered by a person and archived.

pub(crate) mod add;
pub(crate) mod archive;
pub(crate) mod claim;
pub(super) mod ending;
pub(crate) mod finish;
pub(crate) mod leases;
pub(super) mod plain_git;
pub(crate) mod presence;
pub(crate) mod progress;
pub(crate) mod quarantine;
pub(crate) mod readiness;
pub(crate) mod remove;
pub(super) mod restore;
pub(super) mod stale;
pub(crate) mod steer;
pub(crate) mod suspension;
