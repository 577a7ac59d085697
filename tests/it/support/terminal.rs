//! A real terminal, at which a test reads and types as a person would.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{FromRawFd, OwnedFd};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use super::{Process, World, until};

pub(crate) struct Terminal {
    keys: File,
    screen: Arc<Mutex<Vec<u8>>>,
    /// How much of the screen the test has read.
    read: usize,
}

impl World {
    /// Starts a command with a terminal as its stdin, stdout and stderr.
    pub(crate) fn on_terminal(&self, args: &[&str]) -> (Process, Terminal) {
        let (mut ours, mut theirs) = (0, 0);
        // SAFETY: `openpty` fills in two new descriptors, which nothing else owns.
        let (mut ours, theirs) = unsafe {
            let opened = libc::openpty(&mut ours, &mut theirs, null_mut(), null_mut(), null_mut());
            assert_eq!(opened, 0);
            (File::from_raw_fd(ours), OwnedFd::from_raw_fd(theirs))
        };
        let terminal = Terminal {
            keys: ours.try_clone().unwrap(),
            screen: Arc::default(),
            read: 0,
        };
        let screen = terminal.screen.clone();
        std::thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(size @ 1..) = ours.read(&mut chunk) {
                screen.lock().unwrap().extend(&chunk[..size]);
            }
        });
        // `Process` captures stdout, so the terminal is passed as stdin and the shell redirects to it.
        let mut shell = self.program("/bin/sh");
        let gitcrew = env!("CARGO_BIN_EXE_gitcrew");
        shell.args(["-c", r#"exec "$0" "$@" >&0 2>&0"#, gitcrew]);
        let shell = shell.args(args).env("TERM", "xterm");
        (Process::start_with_stdin(shell, theirs), terminal)
    }
}

impl Terminal {
    pub(crate) fn shown(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock().unwrap()).into_owned()
    }

    /// Waits until `words` appear on the screen, after the previous match.
    pub(crate) fn until_shown(&mut self, words: &str) {
        let found = || self.shown().get(self.read..)?.find(words);
        self.read += until(&format!("the screen shows {words:?}"), found) + words.len();
    }

    /// Types a line at the prompt that follows `question`.
    pub(crate) fn answer(&mut self, question: &str, line: &str) {
        self.until_shown(question);
        self.until_shown("> ");
        self.keys.write_all(format!("{line}\n").as_bytes()).unwrap();
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the terminal showed:\n{}", self.shown());
        }
    }
}
