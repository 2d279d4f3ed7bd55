//! `loadline ui`: a read-only page, live from the journal.

mod access;
mod forecast;
mod history;
mod nodes;
mod panels;
mod routes;
mod search;
mod server;

pub use self::{access::Access, server::Page};
