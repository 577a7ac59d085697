//! Search over the history.
