//! Real processes under random faults.
