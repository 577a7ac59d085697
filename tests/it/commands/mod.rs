//! Every command but `work`, plain and with `--json`.

mod add;
mod by_hand;
mod check;
mod general;
mod init;
mod log;
mod look;
mod play;
mod status;
mod steer;
mod terminal;
mod wait;
