//! `loadline cost`: what the nodes have cost, and whom.

mod days;
pub mod render;
mod report;
#[cfg(test)]
mod tests;

pub use self::{
    days::{Days, days},
    report::{By, Report},
};
