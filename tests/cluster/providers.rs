//! Resource providers and operations.
