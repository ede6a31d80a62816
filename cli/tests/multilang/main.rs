//! Spouts and bolts as real processes. They need what `tests/install` installs.

mod clients;
mod faults;
mod kit;
mod projects;
mod protocol;
mod pystorm;
mod values;
