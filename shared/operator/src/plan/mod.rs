//! `loadline plan`: shows which nodes would be added and removed, for manifests or a live cluster. It changes nothing.

mod advice;
mod compute;
mod headroom;
mod input;
mod inventory;
mod json;
mod live;
mod table;
mod tenants;
mod text;

pub(crate) use self::compute::{Subject, read_subject};
pub use self::{
    compute::{Options, run},
    live::answer_for,
    text::printable,
};
