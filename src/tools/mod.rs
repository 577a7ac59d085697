//! What a model may call, behind one permission check.

mod kit;
