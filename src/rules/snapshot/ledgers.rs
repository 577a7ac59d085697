//! The spending ledger as a snapshot holds it.

use std::sync::Arc;

use jiff::civil::Date;

use super::Snapshot;
use crate::format::document::ParseError;
use crate::format::ids::Token;
use crate::format::ledger::{self, Charge, Ledger};
use crate::format::tree::{BlobId, Changed, Entry, Writes};

impl Snapshot {
    /// Empty if nothing was spent on that day.
    pub(crate) fn ledger(&self, day: Date) -> Result<Arc<Ledger>, ParseError> {
        self.ledgers
            .get(&day)
            .cloned()
            .unwrap_or_else(|| Ok(Arc::default()))
    }

    /// Oldest first.
    pub(crate) fn ledgers(
        &self,
    ) -> impl DoubleEndedIterator<Item = (Date, Result<&Ledger, &ParseError>)> {
        self.ledgers
            .iter()
            .map(|(day, ledger)| (*day, ledger.as_deref()))
    }

    /// The charges that no report has settled, on any day.
    pub(crate) fn charges(&self) -> impl Iterator<Item = (Date, &Charge)> {
        self.unsettled()
            .flat_map(|(day, ledger)| ledger.charges().map(move |charge| (day, charge)))
    }

    pub(crate) fn charge(&self, token: &Token, file: &str) -> Option<(Date, &Charge)> {
        let found = self
            .unsettled()
            .find_map(|(day, ledger)| Some((day, ledger.charge(token)?)));
        found.filter(|(_, charge)| charge.file == file)
    }

    fn unsettled(&self) -> impl Iterator<Item = (Date, &Ledger)> {
        self.unsettled
            .iter()
            .filter_map(|day| Some((*day, self.ledgers[day].as_deref().ok()?)))
    }

    /// Changes a day's ledger in memory only, until [`Self::write_ledgers`].
    pub(in crate::rules) fn change_ledger(&mut self, day: Date, ledger: Ledger) {
        self.replace_ledger(day, Some(Ok(ledger)));
        self.unwritten.insert(day);
    }

    /// Adds the changed ledgers to a commit's `writes`. Serializing them after each of the commit's
    /// operations would take quadratic time.
    pub(crate) fn write_ledgers(&mut self, writes: &mut Writes) {
        for day in std::mem::take(&mut self.unwritten) {
            let bytes: Arc<[u8]> = self.ledger(day).unwrap_or_default().to_bytes().into();
            let path = ledger::file(day);
            self.apply(&Changed {
                path: path.clone(),
                entry: Some(Entry::File(BlobId::of(&bytes))),
                content: Some(bytes.clone()),
            });
            writes.insert(path, Some(bytes));
        }
    }

    pub(super) fn replace_ledger(&mut self, day: Date, read: Option<Result<Ledger, ParseError>>) {
        let has_charges = matches!(&read, Some(Ok(ledger)) if ledger.charges().next().is_some());
        super::set(&mut self.unsettled, day, has_charges);
        match read {
            Some(read) => self.ledgers.insert(day, read.map(Arc::new)),
            None => self.ledgers.remove(&day),
        };
    }
}
