//! Several masters on a real ZooKeeper.
