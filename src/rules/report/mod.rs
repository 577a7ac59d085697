//! What the queue's state means for a person. Nothing here changes the queue.

pub(crate) mod drain;
pub(crate) mod explain;
pub(crate) mod forecast;
pub(crate) mod notices;
pub(crate) mod problems;
