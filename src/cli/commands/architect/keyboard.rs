//! What a person types at a terminal, a reply at a time.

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
        // A read can't be called off, so it gets a thread that nothing waits for.
        std::thread::spawn(move || {
            let lines = std::io::BufRead::split(std::io::stdin().lock(), b'\n');
            let mut lines = lines.map_while(Result::ok);
            lines.try_for_each(|line| typed.send(String::from_utf8_lossy(&line).into_owned()))
        });
        Some(Self(lines))
    }

    /// What was typed before a question was shown can't be its answer.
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
