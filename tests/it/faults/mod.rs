//! Real faults, met by real processes over real git.
