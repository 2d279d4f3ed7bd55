//! Who may see the journal through the page.

use std::net::IpAddr;

use anyhow::{Result, bail, ensure};
use axum::http::{HeaderMap, StatusCode, header, uri::Authority};
use sha2::{Digest, Sha256};

const SHORTEST_TOKEN: usize = 16;

#[derive(Clone, Debug)]
pub(super) enum Access {
    Loopback,
    /// Hashes are compared, so that the time taken tells nothing of the token.
    Token([u8; 32]),
}

impl Access {
    pub(super) fn new(listens_on: IpAddr, token: Option<&str>) -> Result<Self> {
        match token.map(str::trim) {
            Some(token) => {
                let sound = token.len() >= SHORTEST_TOKEN && token.bytes().all(|byte| byte.is_ascii_graphic());
                ensure!(sound, "the token must be {SHORTEST_TOKEN} or more ASCII characters, with no spaces");
                Ok(Self::Token(Sha256::digest(token).into()))
            }
            None if listens_on.is_loopback() => Ok(Self::Loopback),
            None => bail!("{listens_on} is not loopback, so the page needs a token: give --token-file"),
        }
    }

    pub(super) fn check(&self, headers: &HeaderMap) -> Result<(), (StatusCode, &'static str)> {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        match self {
            Self::Token(hash) => {
                let given = text(header::AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer "));
                let right = given.is_some_and(|given| Sha256::digest(given)[..] == hash[..]);
                right.then_some(()).ok_or((StatusCode::UNAUTHORIZED, "This page needs its token."))
            }
            // Any site can point a name of its own at loopback, and would then be let in by the browser.
            Self::Loopback => {
                let host = text(header::HOST).and_then(|host| host.parse::<Authority>().ok());
                let local = host.is_some_and(|host| {
                    let name = host.host().trim_matches(['[', ']']);
                    name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
                });
                local
                    .then_some(())
                    .ok_or((StatusCode::FORBIDDEN, "Without a token, this page answers only as localhost."))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKEN: &str = "0123456789abcdef";

    fn admits(access: &Access, name: header::HeaderName, value: &str) -> bool {
        access.check(&HeaderMap::from_iter([(name, value.parse().unwrap())])).is_ok()
    }

    #[test]
    fn any_address_but_loopback_needs_a_sound_token() {
        for address in ["0.0.0.0", "::", "192.0.2.1"] {
            let opens = |token| Access::new(address.parse().unwrap(), token).is_ok();
            assert!(opens(Some(TOKEN)) && !opens(None) && !opens(Some("short\n")) && !opens(Some("")));
        }
    }

    #[test]
    fn a_request_needs_the_token_or_else_a_local_name() {
        let [open, locked] = [None, Some(TOKEN)].map(|token| Access::new([127, 0, 0, 1].into(), token).unwrap());
        assert!(["localhost:7447", "127.0.0.1", "[::1]:80"].iter().all(|host| admits(&open, header::HOST, host)));
        assert!(!admits(&open, header::HOST, "localhost.example.com") && !admits(&locked, header::HOST, "localhost"));
        assert!(admits(&locked, header::AUTHORIZATION, &format!("Bearer {TOKEN}")));
        assert!(!admits(&locked, header::AUTHORIZATION, "Bearer 0123456789abcdeF"));
    }
}
