//! Spouts and bolts as real processes. They need what `tests/install` installs.

mod checkpoints;
mod clients;
mod faults;
mod kit;
mod projects;
mod protocol;
mod pystorm;
#[path = "../../../tests/common/unsteady.rs"]
mod unsteady;
mod values;
