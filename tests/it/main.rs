//! The built binary, driven as a user would, over real git. One test binary, since linking is slow.

mod support;

mod faults;
mod race;
mod work;
