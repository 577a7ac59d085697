//! Preferences and patterns, decided against small queues.
