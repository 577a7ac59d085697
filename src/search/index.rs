//! The SQLite file: the episodes (searchable pieces of text), their tokens, and the last commit indexed.

use std::io;
use std::path::Path;

use jiff::Timestamp;
use rusqlite::types::Type;
use rusqlite::{Connection, OptionalExtension, Result, Transaction, params};

use super::{Episode, Hit, Kind};
use crate::format::ids::Revision;
use crate::format::memory::words;
use crate::git::GitError;
use crate::git::objects::Commit;

/// Bump the number when the schema, the tokenizing or what counts as an episode changes.
pub(super) const FILE: &str = "index-1.sqlite";

pub(super) struct Index(Connection);

/// A token that every episode of this kind has, and that no text can yield.
pub(super) fn token_of(kind: Kind) -> String {
    format!("\u{e000}{}", kind.as_str())
}

impl Index {
    pub(super) fn open(file: &Path) -> Result<Self> {
        let connection = Connection::open(file)?;
        connection.execute_batch(include_str!("schema.sql"))?;
        Ok(Self(connection))
    }

    pub(super) fn delete(file: &Path) -> Result<(), GitError> {
        for file in [file.with_extension("sqlite-journal"), file.to_owned()] {
            match std::fs::remove_file(&file) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(GitError::io(&file, &error));
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub(super) fn clear(&self) -> Result<()> {
        self.0.execute_batch(
            "BEGIN; DELETE FROM mark; DELETE FROM episodes;
             INSERT INTO tokens (tokens) VALUES ('delete-all'); COMMIT",
        )
    }

    pub(super) fn begin(&self) -> Result<Transaction<'_>> {
        self.0.unchecked_transaction()
    }

    pub(super) fn mark(&self) -> Result<Option<Revision>> {
        let sql = "SELECT revision FROM mark";
        let mark = self.0.query_row(sql, [], |row| row.get(0).map(Revision));
        mark.optional()
    }

    pub(super) fn set_mark(&self, revision: &Revision) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO mark VALUES (1, ?)";
        self.0.prepare_cached(sql)?.execute([&revision.0]).map(drop)
    }

    pub(super) fn count(&self) -> Result<i64> {
        let sql = "SELECT count(*) FROM episodes";
        self.0.query_row(sql, [], |row| row.get(0))
    }

    /// Does nothing if the episode is there already.
    pub(super) fn add(&self, episode: &Episode, commit: &Commit) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO episodes VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)";
        let added = self.0.prepare_cached(sql)?.execute(params![
            episode.key,
            episode.kind.as_str(),
            episode.task,
            episode.by,
            commit.revision.0,
            commit.time.as_second(),
            episode.text,
        ])?;
        if added == 0 {
            return Ok(());
        }
        let (mut body, kind) = (String::new(), token_of(episode.kind));
        let parts = [&episode.text].into_iter().chain(&episode.task);
        for part in parts.chain(&episode.by) {
            for token in words::tokens(part) {
                body.extend([&token.text, " "]);
            }
            // The kind's token also separates the parts, so that a phrase can't match across them.
            body.extend([&kind, " "]);
        }
        let (sql, id) = (
            "INSERT INTO tokens (rowid, body) VALUES (?, ?)",
            self.0.last_insert_rowid(),
        );
        let mut insert = self.0.prepare_cached(sql)?;
        insert.execute(params![id, body]).map(drop)
    }

    /// The newest matches of an FTS5 expression. In that order SQLite stops at `limit`, whereas ranking
    /// by bm25 would read every match.
    pub(super) fn find(
        &self,
        expression: &str,
        limit: u32,
        snippet: impl Fn(&str) -> String,
    ) -> Result<Vec<Hit>> {
        let mut select = self.0.prepare(
            "SELECT kind, task, author, revision, time, text FROM episodes WHERE id IN
             (SELECT rowid FROM tokens WHERE tokens MATCH ? ORDER BY rowid DESC LIMIT ?)
             ORDER BY id DESC",
        )?;
        let hits = select.query_map(params![expression, limit], |row| {
            let unknown =
                |why: String| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, why.into());
            Ok(Hit {
                kind: Kind::parse(&row.get::<_, String>(0)?).map_err(unknown)?,
                task: row.get(1)?,
                by: row.get(2)?,
                commit: Revision(row.get(3)?),
                time: Timestamp::from_second(row.get(4)?).unwrap_or_default(),
                snippet: snippet(&row.get::<_, String>(5)?),
                is_loose: false,
            })
        })?;
        hits.collect()
    }
}
