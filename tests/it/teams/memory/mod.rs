//! Preferences and patterns.
