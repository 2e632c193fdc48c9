//! Connections that never wait for ever.

use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// A server may make its file before it sends the first byte.
pub const SILENCE_TIMEOUT: Duration = Duration::from_secs(300);

pub fn connect(addresses: impl ToSocketAddrs) -> io::Result<TcpStream> {
    let mut result = Err(io::ErrorKind::HostUnreachable.into());
    for address in addresses.to_socket_addrs()? {
        result = result.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
    }
    let stream = result?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(SILENCE_TIMEOUT))?;
    stream.set_write_timeout(Some(SILENCE_TIMEOUT))?;
    Ok(stream)
}
