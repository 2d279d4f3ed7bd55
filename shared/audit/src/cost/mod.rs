//! `loadline cost`: what the nodes have cost, and for whom.

pub mod compare;
mod days;
pub mod render;
mod report;
#[cfg(test)]
mod tests;
mod usage;

pub use self::{
    days::{Days, days},
    report::{By, Report},
};
