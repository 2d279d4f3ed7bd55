//! Writes to standard output and standard error.

use std::{
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
};

use loadline_operator::plan::printable;

/// Prints a line. A closed pipe, as after `head`, is not an error.
pub(crate) fn say(line: impl Display) {
    let _ = writeln!(io::stdout(), "{line}");
}

/// Prints the text as it is. A closed pipe is not a failure, but any other write error is.
pub(crate) fn print(text: &str) -> ExitCode {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            print_diagnostic("error", &format!("cannot write the output: {error}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

pub(crate) fn print_diagnostic(level: &str, message: &str) {
    // With standard error closed, there is nobody left to tell.
    let _ = writeln!(io::stderr(), "{level}: {}", printable(message));
}
