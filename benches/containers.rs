//! Containers.

fn main() {}
