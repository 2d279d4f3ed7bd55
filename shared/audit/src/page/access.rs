//! Who may see the journal through the page.

use std::net::IpAddr;

use anyhow::{Result, bail};
use axum::http::{HeaderMap, StatusCode, header, uri::Authority};
use loadline_telemetry::TokenFile;

#[derive(Clone, Debug)]
pub enum Access {
    Loopback,
    Token(TokenFile),
}

impl Access {
    pub fn new(listens_on: IpAddr, token: Option<TokenFile>) -> Result<Self> {
        match token {
            // A file that holds no token is an error now, and not at the first request.
            Some(token) => token.admits(&HeaderMap::new()).map(|_| Self::Token(token)),
            None if listens_on.is_loopback() => Ok(Self::Loopback),
            None => bail!("{listens_on} is not loopback, so the page needs a token: give --token-file"),
        }
    }

    pub(super) fn check(&self, headers: &HeaderMap) -> Result<(), (StatusCode, &'static str)> {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        match self {
            Self::Token(token) => match token.admits(headers) {
                Ok(true) => Ok(()),
                Ok(false) => Err((StatusCode::UNAUTHORIZED, "This page needs its token.")),
                Err(_) => Err((StatusCode::SERVICE_UNAVAILABLE, "The file named by --token-file holds no token now.")),
            },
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

    fn token_file(dir: &tempfile::TempDir, token: &str) -> TokenFile {
        let path = dir.path().join("token");
        std::fs::write(&path, token).unwrap();
        TokenFile(path)
    }

    #[test]
    fn any_address_but_loopback_needs_a_sound_token() {
        let dir = tempfile::tempdir().unwrap();
        for address in ["0.0.0.0", "::", "192.0.2.1"] {
            let opens = |token: Option<&str>| {
                Access::new(address.parse().unwrap(), token.map(|token| token_file(&dir, token))).is_ok()
            };
            assert!(opens(Some(TOKEN)) && !opens(None) && !opens(Some("short\n")) && !opens(Some("")));
        }
    }

    #[test]
    fn a_request_needs_the_token_or_else_a_local_name() {
        let dir = tempfile::tempdir().unwrap();
        let [open, locked] =
            [None, Some(token_file(&dir, TOKEN))].map(|token| Access::new([127, 0, 0, 1].into(), token).unwrap());
        assert!(["localhost:7447", "127.0.0.1", "[::1]:80"].iter().all(|host| admits(&open, header::HOST, host)));
        assert!(!admits(&open, header::HOST, "localhost.example.com") && !admits(&locked, header::HOST, "localhost"));
        assert!(admits(&locked, header::AUTHORIZATION, &format!("Bearer {TOKEN}")));
        assert!(!admits(&locked, header::AUTHORIZATION, "Bearer 0123456789abcdeF"));

        token_file(&dir, "a-token-that-replaces-it");
        assert!(!admits(&locked, header::AUTHORIZATION, &format!("Bearer {TOKEN}")));
        assert!(admits(&locked, header::AUTHORIZATION, "Bearer a-token-that-replaces-it"));
    }
}
