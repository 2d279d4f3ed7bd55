//! `loadline verify`: proves a provider on the user's own account, with a scratch node pool that it removes again.

mod checks;
mod prepare;
mod scratch;
mod steps;

pub use self::{
    prepare::{Options, Verification, prepare},
    steps::{Stop, Verdict},
};
