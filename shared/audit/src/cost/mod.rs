//! `loadline cost`: what the nodes have cost, by tenant, namespace or pool.

mod days;
pub mod render;
mod report;
#[cfg(test)]
mod tests;

pub use self::{
    days::{Days, days},
    report::{By, Report},
};
