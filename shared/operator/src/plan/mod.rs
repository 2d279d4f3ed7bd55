//! `loadline plan`: shows which nodes would be added and removed, for manifests or a live cluster. It changes nothing.

mod advice;
mod blockers;
mod cloud_daemons;
mod compute;
mod headroom;
mod input;
mod inventory;
mod json;
mod live;
mod savings;
mod table;
mod tenants;
mod text;
mod totals;

pub use self::{
    compute::{Options, run},
    live::answer_for,
    text::printable,
};
pub(crate) use self::{
    compute::{Subject, read_subject},
    live::inventory_of,
};
