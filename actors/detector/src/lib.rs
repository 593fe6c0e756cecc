//! Finds and reaches the leading master of a Mesolith cluster.
