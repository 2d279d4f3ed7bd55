//! `loadline demand`: requests capacity ahead of time, from a script or by hand.

mod add;
mod command;
mod common;
mod list;
mod send;

pub(crate) use self::command::{Command, run};
