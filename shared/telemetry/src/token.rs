//! A bearer token that a server asks for.

use std::{
    fs::{self, File},
    io::Read,
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use axum::http::{HeaderMap, header::AUTHORIZATION};
use sha2::{Digest, Sha256};

const MIN_LENGTH: usize = 16;
const MAX_LENGTH: usize = 4_096;

/// The file is read at each request, so a new token needs no restart, and the old one stops working at once.
#[derive(Clone, Debug)]
pub struct TokenFile(pub PathBuf);

impl TokenFile {
    /// Whether a request has the token. It fails if the file holds none.
    pub fn admits(&self, headers: &HeaderMap) -> Result<bool> {
        let token = self.read().with_context(|| format!("cannot use the token file {}", self.0.display()))?;
        let given = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        // Hashes are compared, so that the time taken tells nothing of the token.
        Ok(given.is_some_and(|given| Sha256::digest(given) == Sha256::digest(token)))
    }

    fn read(&self) -> Result<String> {
        ensure!(fs::metadata(&self.0)?.is_file(), "it must be a regular file, since it is read at each request");
        let mut text = String::new();
        File::open(&self.0)?.take(MAX_LENGTH as u64 + 1).read_to_string(&mut text)?;
        let token = text.trim();
        ensure!(
            token.len() >= MIN_LENGTH && text.len() <= MAX_LENGTH && token.bytes().all(|byte| byte.is_ascii_graphic()),
            "the token must be {MIN_LENGTH} to {MAX_LENGTH} ASCII characters, with no spaces"
        );
        Ok(token.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str = "0123456789abcdef";
    const NEW: &str = "0123456789abcdeF";

    fn bearing(token: &str) -> HeaderMap {
        HeaderMap::from_iter([(AUTHORIZATION, format!("Bearer {token}").parse().unwrap())])
    }

    #[test]
    fn only_the_token_that_the_file_holds_now_is_admitted() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let token = TokenFile(file.path().into());
        let admitted = || [bearing(OLD), bearing(NEW), HeaderMap::new()].map(|headers| token.admits(&headers).unwrap());
        fs::write(&file, format!("{OLD}\r\n")).unwrap();
        assert_eq!(admitted(), [true, false, false]);
        fs::write(&file, NEW).unwrap();
        assert_eq!(admitted(), [false, true, false]);
    }

    #[test]
    fn a_file_without_a_sound_token_admits_nobody() {
        let dir = tempfile::tempdir().unwrap();
        let token = TokenFile(dir.path().join("token"));
        assert!(token.admits(&bearing("")).is_err());
        for text in ["", "short", "two words that are long enough", &"a".repeat(MAX_LENGTH + 1)] {
            fs::write(&token.0, text).unwrap();
            let error = format!("{:#}", token.admits(&bearing(text)).unwrap_err());
            assert!(error.contains(token.0.to_str().unwrap()) && error.contains("16 to 4096"), "{error}");
        }
    }
}
