//! What a released version stored must open in every later release. Never edit these fixtures.

mod records;
mod version_1;
