//! Frameworks that ask too much.
