//! The spending ledger as a snapshot holds it.

use std::sync::Arc;

use jiff::civil::Date;

use super::Snapshot;
use crate::model::document::Flaw;
use crate::model::ids::Token;
use crate::model::ledger::{Charge, Ledger};

impl Snapshot {
    /// Empty if nothing was spent on that day.
    pub(crate) fn ledger(&self, day: Date) -> Result<Arc<Ledger>, Flaw> {
        self.ledgers
            .get(&day)
            .cloned()
            .unwrap_or_else(|| Ok(Arc::default()))
    }

    /// Oldest first.
    pub(crate) fn ledgers(&self) -> impl Iterator<Item = (Date, Result<&Ledger, &Flaw>)> {
        self.ledgers
            .iter()
            .map(|(day, ledger)| (*day, ledger.as_deref()))
    }

    /// The charges that no report has settled, on any day.
    pub(crate) fn charges(&self) -> impl Iterator<Item = (Date, &Charge)> {
        self.unsettled.iter().flat_map(|day| {
            let charges = self.ledgers[day].iter().flat_map(|ledger| &ledger.charges);
            charges.map(|charge| (*day, charge))
        })
    }

    pub(crate) fn charge(&self, token: &Token, file: &str) -> Option<(Date, &Charge)> {
        self.charges()
            .find(|(_, charge)| charge.token == *token && charge.file == file)
    }

    pub(super) fn replace_ledger(&mut self, day: Date, read: Option<Result<Ledger, Flaw>>) {
        let has_charges = matches!(&read, Some(Ok(ledger)) if !ledger.charges.is_empty());
        super::set(&mut self.unsettled, day, has_charges);
        match read {
            Some(read) => self.ledgers.insert(day, read.map(Arc::new)),
            None => self.ledgers.remove(&day),
        };
    }
}
