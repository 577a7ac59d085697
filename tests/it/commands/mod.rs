//! Every command but `work`, plain and with `--json`.

mod add;
mod archive;
mod by_hand;
mod check;
mod forecast;
mod general;
mod holding;
mod import;
mod init;
mod log;
mod look;
mod outputs;
mod play;
mod status;
mod steer;
mod terminal;
mod wait;
