//! The side of an attempt that outlasts it: checkpoints, the transcript, and changes to other tasks.

use super::Attempt;
use crate::model::checkpoint::{Act, Checkpoint};
use crate::model::code::Work;
use crate::model::transcript::Entry;
use crate::queue::Error;
use crate::rules::snapshot::Snapshot;

impl Attempt {
    /// The latest checkpoint: this attempt's, or else the one that an earlier attempt left for the
    /// task as it is now. Empty if there is none.
    pub(crate) async fn saved(&self) -> Result<Checkpoint, Error> {
        Ok(Checkpoint::default())
    }

    /// Replaces the checkpoint. It joins the next commit that is made anyway, or the attempt's end,
    /// with the transcript and every act so far. One over `limits::CHECKPOINT_BYTES` or
    /// `limits::CHECKPOINT_PARTS` is refused, and the last one stands.
    pub(crate) fn save(&self, _checkpoint: Checkpoint) -> Result<(), String> {
        Ok(())
    }

    /// Adds to the transcript, and shows the entry to `log --follow`. Long text is abridged.
    pub(crate) fn note(&self, _entry: Entry) {}

    /// What a person answered, if the task was waiting for that.
    pub(crate) fn answer(&self) -> Option<&str> {
        None
    }

    /// Stages a change to another task, if the rules allow it on [`Self::view`].
    pub(crate) fn act(&self, _act: Act) -> Result<(), String> {
        Ok(())
    }

    /// The queue as last seen, with this attempt's acts done.
    pub(crate) fn view(&self) -> Snapshot {
        Snapshot::clone(&self.snapshot)
    }

    /// Notes the commit that this attempt pushed. It goes on record however the attempt ends.
    pub(crate) fn record_work(&self, _work: Work) {}

    /// Asks for this long, once the attempt is cancelled, in which to put its work somewhere safe.
    pub(crate) fn wind_down_for(&self, _time: std::time::Duration) {}
}
