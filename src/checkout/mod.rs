//! The repositories that tasks work on: checkouts, work branches and merges. Knows nothing of tasks.
