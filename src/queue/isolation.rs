//! Finds the operation at fault when the host refuses a commit, so that the others can land.
//!
//! A refused batch is halved until one operation is left. That operation is at fault only if the
//! host keeps refusing it while accepting empty commits (probes) in between. A host that refuses
//! everything, or that is flaky, must not cost a result that was paid for.

use super::proposal::Key;

/// An operation is tried this often before each probe, and after the last.
const TRIES: u32 = 2;
/// How many probes must land between refusals of an operation before it is judged to be at fault.
const PROBES: u32 = 2;

#[derive(Debug, Default)]
pub(super) struct Isolation {
    limit: Option<usize>,
    /// The operation that was refused in a commit of its own, and how many times.
    suspect: Option<(Key, u32)>,
    probing: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Finding {
    /// Try again, with fewer operations or with a probe.
    NotYet,
    /// The one operation in the commit is at fault.
    Culprit,
    /// The host refuses even an empty commit.
    Everything,
}

impl Isolation {
    /// The most operations that the next commit may hold.
    pub(super) fn limit(&self) -> Option<usize> {
        self.limit
    }

    pub(super) fn wants_probe(&self) -> bool {
        self.probing
    }

    pub(super) fn accepted(&mut self, was_partial: bool) {
        if !std::mem::take(&mut self.probing) {
            self.suspect = None;
            self.limit = self.limit.filter(|_| was_partial).map(|limit| limit * 2);
        }
    }

    /// `keys` are the operations in the refused commit.
    pub(super) fn refused(&mut self, keys: &[Key]) -> Finding {
        self.limit = Some((keys.len() / 2).max(1));
        self.probing = false;
        match keys {
            [] => {
                self.suspect = None;
                Finding::Everything
            }
            // A caller is waiting for the reason and loses nothing by failing, so it is told at once.
            [Key::Caller(_)] => self.blame(),
            [key] => {
                let refusals = 1 + self
                    .suspect
                    .take()
                    .filter(|(suspect, _)| suspect == key)
                    .map_or(0, |(_, refusals)| refusals);
                if refusals == TRIES * (PROBES + 1) {
                    return self.blame();
                }
                (self.suspect, self.probing) = (
                    Some((key.clone(), refusals)),
                    refusals.is_multiple_of(TRIES),
                );
                Finding::NotYet
            }
            _ => Finding::NotYet,
        }
    }

    fn blame(&mut self) -> Finding {
        *self = Self::default();
        Finding::Culprit
    }
}
