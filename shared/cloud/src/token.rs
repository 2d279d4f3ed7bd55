//! Reads a cloud's API token from a file, an environment variable or memory.

use std::{env, fmt, path::PathBuf};

use secrecy::{ExposeSecret, SecretString};
use tokio::{fs::File, io::AsyncReadExt};

use crate::CloudError;

const MAX_BYTES: usize = 4_096;

/// The token is read at each call, so it can be replaced without a restart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Token {
    File(PathBuf),
    /// The name of an environment variable.
    Env(&'static str),
    Given(Given),
}

/// A token that the caller holds in memory.
#[derive(Clone, Debug)]
pub struct Given {
    source: String,
    token: SecretString,
}

impl PartialEq for Given {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source && self.token.expose_secret() == other.token.expose_secret()
    }
}

impl Eq for Given {}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => write!(f, "the file {}", path.display()),
            Self::Env(name) => write!(f, "the variable {name}"),
            Self::Given(given) => f.write_str(&given.source),
        }
    }
}

impl Token {
    /// `source` says where it is from, for messages.
    pub fn given(source: String, token: SecretString) -> Self {
        Self::Given(Given { source, token })
    }

    pub(crate) async fn read(&self) -> Result<SecretString, CloudError> {
        let token = self.bytes().await.and_then(|bytes| trimmed(&bytes).map(SecretString::from).map_err(str::to_owned));
        token.map_err(|why| CloudError::Denied(format!("The cloud's token cannot be read from {self}: {why}.")))
    }

    async fn bytes(&self) -> Result<Vec<u8>, String> {
        match self {
            Self::Env(name) => Ok(env::var_os(name).ok_or("it is not set")?.into_encoded_bytes()),
            Self::Given(given) => Ok(given.token.expose_secret().into()),
            Self::File(path) => {
                let mut bytes = Vec::new();
                let read = async { File::open(path).await?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).await };
                read.await.map_err(|error| error.to_string())?;
                Ok(bytes)
            }
        }
    }
}

fn trimmed(bytes: &[u8]) -> Result<&str, &'static str> {
    match str::from_utf8(bytes).map(|text| text.trim_start_matches('\u{feff}').trim()) {
        Ok("") => Err("it is empty"),
        Ok(token) if bytes.len() <= MAX_BYTES && token.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(token),
        _ => Err("it must hold the token alone, as one word of ASCII"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_editors_add_is_trimmed_and_anything_else_is_refused() {
        assert_eq!(trimmed(b"\xef\xbb\xbf abc\r\n"), Ok("abc"));
        for bytes in [&b" \n"[..], b"Bearer abc", b"abc\ndef", b"\xff\xfea\0", &[b'a'; MAX_BYTES + 1]] {
            assert!(trimmed(bytes).is_err(), "{bytes:?}");
        }
    }

    #[tokio::test]
    async fn a_variable_that_is_not_set_is_named() {
        let message = Token::Env("LOADLINE_NO_SUCH_TOKEN").read().await.unwrap_err().to_string();
        assert_eq!(
            message,
            "The cloud's token cannot be read from the variable LOADLINE_NO_SUCH_TOKEN: it is not set."
        );
    }
}
