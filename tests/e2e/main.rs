//! loadline from outside: its processes, on a real control plane and real NATS, with an emulated cloud.

mod adoption;
mod asking;
mod audit;
mod availability;
mod buying;
mod civo;
mod cloud_faults;
mod clusters;
mod commands;
mod consolidation;
mod crashes;
mod demands;
mod drains;
mod dry_run;
mod failover;
mod federation;
mod guidance;
mod identity;
mod refusals;
mod removal;
mod repair;
mod runaway;
mod switch_over;
mod telemetry;
mod tenants;
mod verify;
