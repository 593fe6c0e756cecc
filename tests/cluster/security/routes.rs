//! The gate before every route.
