//! The counters of a container's own network.

use std::fs;

use mesolith_wire::v1;

/// Fills in the `net_*` counters, if the process is in a network namespace other than the agent's. Blocks.
pub fn traffic(pid: u32, statistics: &mut v1::ResourceStatistics) {
    let namespace = |process: &str| fs::read_link(format!("/proc/{process}/ns/net")).ok();
    if namespace(&pid.to_string()).is_none_or(|own| Some(own) == namespace("self")) {
        return;
    }
    let Ok(table) = fs::read_to_string(format!("/proc/{pid}/net/dev")) else { return };
    let sums = sums(&table).map(Some);
    [statistics.net_rx_bytes, statistics.net_rx_packets, statistics.net_rx_errors, statistics.net_rx_dropped] =
        [sums[0], sums[1], sums[2], sums[3]];
    [statistics.net_tx_bytes, statistics.net_tx_packets, statistics.net_tx_errors, statistics.net_tx_dropped] =
        [sums[8], sums[9], sums[10], sums[11]];
}

/// Each column, over all interfaces but the loopback.
fn sums(table: &str) -> [u64; 12] {
    let mut sums = [0_u64; 12];
    for (_, row) in table.lines().filter_map(|line| line.rsplit_once(':')).filter(|(name, _)| name.trim() != "lo") {
        for (sum, cell) in sums.iter_mut().zip(row.split_whitespace()) {
            *sum = sum.saturating_add(cell.parse().unwrap_or(0));
        }
    }
    sums
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loopback_and_the_hosts_network_do_not_count() {
        let table = "Inter-| Receive\n  lo: 9 9 0 0 0 0 0 0 9 9 0 0\neth0:10 2 0 1 0 0 0 0 30 4 0 0\neth1: 5 1\n";
        assert_eq!(sums(table), [15, 3, 0, 1, 0, 0, 0, 0, 30, 4, 0, 0]);
        let mut statistics = v1::ResourceStatistics::default();
        traffic(std::process::id(), &mut statistics);
        assert_eq!(statistics.net_rx_bytes, None);
    }
}
