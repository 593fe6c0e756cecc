//! Drivers for writing Mesos frameworks in Rust.
