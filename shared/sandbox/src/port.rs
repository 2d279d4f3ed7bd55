//! Loopback ports that stay ours while a server is down.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;

use anyhow::{Context, Result};

/// Below the range from which Linux and macOS give ports to outgoing connections and to servers that ask for any.
const RANGE: Range<u16> = 15_000..32_000;

/// A free loopback TCP port that no other `Port`, in any process, gets while this one lives.
#[derive(Debug)]
pub struct Port {
    number: u16,
    /// The UDP port of the same number is the lock: the whole machine sees it, and it ends with its owner.
    _claim: UdpSocket,
}

impl Port {
    pub fn reserve() -> Result<Self> {
        (0..1000)
            .find_map(|_| Self::claim(rand::random_range(RANGE)).ok())
            .with_context(|| format!("found no free port on 127.0.0.1 from {} to {}", RANGE.start, RANGE.end))
    }

    fn claim(number: u16) -> std::io::Result<Self> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
        let claim = UdpSocket::bind(address)?;
        // It never listens, so a copy that a forking thread holds for a moment does not block the server.
        let trial = tokio::net::TcpSocket::new_v4()?;
        trial.set_reuseaddr(true)?;
        trial.bind(address)?;
        Ok(Self { number, _claim: claim })
    }

    pub fn number(&self) -> u16 {
        self.number
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.number).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reserved_port_is_not_given_out_again_but_can_be_served() {
        let port = Port::reserve().unwrap();
        assert!(Port::claim(port.number()).is_err());
        std::net::TcpListener::bind(port.address()).unwrap();
    }

    #[test]
    fn a_port_with_a_listener_is_not_given_out() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        assert!(Port::claim(listener.local_addr().unwrap().port()).is_err());
    }
}
