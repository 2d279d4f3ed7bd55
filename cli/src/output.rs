//! Standard output and standard error.

use std::{
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
};

use loadline_operator::plan::printable;

/// Prints a line. A reader that has gone away, such as `head`, is no error.
pub(crate) fn say(line: impl Display) {
    let _ = writeln!(io::stdout(), "{line}");
}

/// A reader that stops early, as `head` does, is no failure.
pub(crate) fn print(text: &str) -> ExitCode {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            complain("error", &format!("cannot write the output: {error}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

pub(crate) fn complain(level: &str, message: &str) {
    // With standard error closed, there is nobody left to tell.
    let _ = writeln!(io::stderr(), "{level}: {}", printable(message));
}
