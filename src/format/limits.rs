//! The stated limits on input, in one place.

const MIB: u64 = 1 << 20;

/// What an author may put in a task file.
pub(crate) const TASK_BYTES: u64 = 4 * MIB;
/// The largest JSON file that is read at all. It leaves room for what workers add to a task, so
/// that no write of ours makes a file unreadable.
pub(crate) const DOCUMENT_BYTES: u64 = 2 * TASK_BYTES;
/// A role or a flow.
pub(crate) const YAML_BYTES: u64 = MIB;
pub(crate) const NESTING: usize = 128;
/// One output file, attachment or result.
pub(crate) const FILE_BYTES: u64 = 50 * MIB;
/// All output files of one attempt, which are held in memory until they are pushed.
pub(crate) const ALL_OUTPUTS_BYTES: u64 = 512 * MIB;
pub(crate) const OUTPUTS: usize = 1_000;
/// A file of many tasks, for `add --file` or a game.
pub(crate) const BATCH_BYTES: u64 = 256 * MIB;
/// A table's file, the text of its cells, all documents of one `add --each`, or a backlog.
pub(crate) const TABLE_BYTES: u64 = 128 * MIB;
/// The rows of a table, or the items of a backlog.
pub(crate) const ROWS: usize = 100_000;
/// Those of all items of a backlog, with the ones that children take from their parents.
pub(crate) const DEPENDENCIES: usize = 2_000_000;
pub(crate) const COLUMNS: usize = 1_000;
/// The most items that a step may fan out over. Every commit checks the items of a waiting step.
pub(crate) const ITEMS: usize = 1_000;
/// A longer result goes to a file of its own.
pub(crate) const INLINE_RESULT_BYTES: usize = 64 * 1024;
/// How much of such a result stays in the task.
pub(crate) const RESULT_PREVIEW_BYTES: usize = 4 * 1024;
/// All parts of one checkpoint, its transcript aside.
pub(crate) const CHECKPOINT_BYTES: u64 = 32 * MIB;
pub(crate) const CHECKPOINT_PARTS: usize = 1_000;
pub(crate) const TRANSCRIPT_ENTRIES: usize = 2_000;
pub(crate) const TRANSCRIPT_ENTRY_BYTES: usize = 4_000;
/// A question for a person, or the answer.
pub(crate) const QUESTION_BYTES: usize = 64 * 1024;
pub(crate) const SCHEMA_BYTES: usize = 64 * 1024;
pub(crate) const SCHEMA_REFERENCES: usize = 256;
pub(crate) const ERROR_BYTES: usize = 2_000;
pub(crate) const RETRIES: u32 = 1_000;
pub(crate) const ID_BYTES: usize = 200;
/// Past this many entries in `tasks/`, new tasks go into subfolders.
pub(crate) const FOLDER_ENTRIES: usize = 1_000;
/// The most entries in each of those subfolders. Every commit rewrites the folders that it touches.
pub(crate) const SUBFOLDER_ENTRIES: usize = 256;
/// Past this many files, a shard gets 256 subfolders, which keeps it under GitHub's advice of 3,000.
pub(crate) const SHARD_ENTRIES: usize = 2_000;

/// The error message for something over a size limit.
pub(crate) fn too_large(what: &str, limit_bytes: u64) -> String {
    format!("{what} is over the limit of {} MiB", limit_bytes / MIB)
}

/// Refuses `what` if its `size_bytes` are over the limit.
pub(crate) fn check_size(what: &str, size_bytes: usize, limit_bytes: u64) -> Result<(), String> {
    if size_bytes as u64 > limit_bytes {
        return Err(too_large(what, limit_bytes));
    }
    Ok(())
}
