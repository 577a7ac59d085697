//! Runs, as operations decided against small queues.
