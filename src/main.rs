//! The `mesolith` binary.

fn main() {}
