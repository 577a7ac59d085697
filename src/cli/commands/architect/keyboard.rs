//! Reads the user's replies from the terminal.

use std::io::IsTerminal;
use std::time::Duration;

use tokio::sync::mpsc;

/// Lines that come this close together were pasted, and are one reply.
const PASTE: Duration = Duration::from_millis(50);

pub(super) struct Keyboard(mpsc::UnboundedReceiver<String>);

impl Keyboard {
    /// `None` unless a person can both see a question and answer it.
    pub(super) fn open() -> Option<Self> {
        if !std::io::stdin().is_terminal() || !std::io::stderr().is_terminal() {
            return None;
        }
        let (typed, lines) = mpsc::unbounded_channel();
        // A read of stdin can't be cancelled, so it runs on a detached thread.
        std::thread::spawn(move || {
            let lines = std::io::BufRead::split(std::io::stdin().lock(), b'\n');
            let mut lines = lines.map_while(Result::ok);
            lines.try_for_each(|line| typed.send(String::from_utf8_lossy(&line).into_owned()))
        });
        Some(Self(lines))
    }

    /// Discards pending input: text typed before a question was shown can't be the answer.
    pub(super) fn forget(&mut self) {
        while self.0.try_recv().is_ok() {}
    }

    /// `None` after Ctrl-D.
    pub(super) async fn reply(&mut self) -> Option<String> {
        let _ = console::Term::stderr().write_str("> ");
        let mut reply = self.0.recv().await?;
        while let Ok(Some(more)) = tokio::time::timeout(PASTE, self.0.recv()).await {
            reply = format!("{reply}\n{more}");
        }
        Some(reply.trim().to_owned())
    }
}
