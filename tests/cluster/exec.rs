//! `mesolith exec`.
