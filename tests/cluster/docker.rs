//! Tasks on a real Docker daemon.
