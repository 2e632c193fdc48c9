//! Stands between impex and one of the tests' servers, and cuts connections at a COMMIT.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub struct Proxy {
    pub port: u16,
    pub cuts: Arc<AtomicUsize>,
}

impl Proxy {
    /// Of every `period` COMMITs, one never reaches the server and the next one's reply never reaches the client.
    pub fn start(server: u16, period: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), cuts: Arc::default() };
        let (cuts, commits) = (proxy.cuts.clone(), Arc::new(AtomicUsize::new(0)));
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (server, cuts, commits) =
                    (TcpStream::connect(("127.0.0.1", server)).unwrap(), cuts.clone(), commits.clone());
                [&client, &server].iter().for_each(|stream| stream.set_nodelay(true).unwrap());
                let (mut from, mut to) = (server.try_clone().unwrap(), client.try_clone().unwrap());
                std::thread::spawn(move || std::io::copy(&mut from, &mut to));
                std::thread::spawn(move || {
                    let mut buffer = [0; 1 << 16];
                    while let Ok(count @ 1..) = (&client).read(&mut buffer) {
                        let is_commit =
                            [&b"COMMIT\0"[..], b"\x03COMMIT"].iter().any(|end| buffer[..count].ends_with(end));
                        let turn = if is_commit { period - commits.fetch_add(1, Relaxed) % period } else { 0 };
                        if matches!(turn, 1 | 2) {
                            cuts.fetch_add(1, Relaxed);
                            let _ = client.shutdown(Shutdown::Both);
                        }
                        if turn == 2 || (&server).write_all(&buffer[..count]).is_err() || turn == 1 {
                            break;
                        }
                    }
                    server.shutdown(Shutdown::Write)
                });
            }
        });
        proxy
    }
}
