//! Flows as people write them.
