//! Nested containers.
