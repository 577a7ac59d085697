//! Loopback ports, and a server that gives each connection a thread.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;

/// Dropping the listener closes every connection, including any that a client kept for reuse.
pub(crate) struct Listener {
    pub(crate) port: u16,
    has_ended: Arc<AtomicBool>,
}

impl Listener {
    pub(crate) fn start(
        serve: impl Fn(&TcpStream) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Self> {
        let socket = TcpListener::bind("127.0.0.1:0")?;
        let listener = Self {
            port: socket.local_addr()?.port(),
            has_ended: Arc::default(),
        };
        let (has_ended, serve) = (listener.has_ended.clone(), Arc::new(serve));
        std::thread::spawn(move || {
            let mut streams = Vec::new();
            for stream in socket.incoming().flatten().map(Arc::new) {
                if has_ended.load(Ordering::SeqCst) {
                    break;
                }
                streams.push(Arc::downgrade(&stream));
                let serve = serve.clone();
                // Errors are ignored here, since the client reports a failed connection.
                std::thread::spawn(move || serve(&stream));
            }
            for stream in streams.iter().filter_map(std::sync::Weak::upgrade) {
                let _ = stream.shutdown(Shutdown::Both);
            }
        });
        Ok(listener)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.has_ended.store(true, Ordering::SeqCst);
        // Wakes the thread, so that it sees the flag.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

/// Finds an unused port, for a server that binds its own.
pub(crate) fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

pub(crate) fn connect(port: u16) -> Result<Option<TcpStream>> {
    Ok(TcpStream::connect(("127.0.0.1", port)).ok())
}
