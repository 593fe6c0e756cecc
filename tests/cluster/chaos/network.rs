//! Machines as network namespaces around a bridge. None of it touches the namespace that the test started in, and all
//! of it goes with its last process.

use std::{
    fs::File,
    io::Read,
    net::Ipv4Addr,
    os::fd::{AsFd, AsRawFd},
    process::{self, Command, Stdio},
    thread,
};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

pub struct Machine {
    pub ip: Ipv4Addr,
    namespace: File,
}

impl Machine {
    /// None without the right to make namespaces, or without iproute2 and nftables.
    fn new(number: u8) -> Option<Self> {
        let mut shell = Command::new("unshare");
        shell.args(["--net", "sh", "-c", "ip link set lo up && nft add table ip chaos && echo && read nothing"]);
        let mut holder = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok()?;
        let ready = holder.stdout.take()?.read_exact(&mut [0]);
        let namespace = ready.and_then(|()| File::open(format!("/proc/{}/ns/net", holder.id())));
        holder.wait().ok()?;
        let new = Self { ip: Ipv4Addr::new(192, 0, 2, number), namespace: namespace.ok()? };
        new.run("nft add chain ip chaos arrivals '{ type filter hook input priority 0; }'");
        Some(new)
    }

    /// The machine that has the bridge.
    pub fn hub() -> Option<Self> {
        let hub = Self::new(254)?;
        hub.run(&format!("ip link add name hub up type bridge && ip address add {}/24 dev hub", hub.ip));
        Some(hub)
    }

    pub fn attached_to(hub: &Self, number: u8) -> Self {
        let new = Self::new(number).unwrap();
        let namespace = format!("/proc/{}/fd/{}", process::id(), new.namespace.as_raw_fd());
        hub.run(&format!("ip link add name port{number} up master hub type veth peer name wire netns {namespace}"));
        new.run(&format!("ip address add {}/24 dev wire && ip link set wire up", new.ip));
        new
    }

    /// Runs `work` on a thread whose sockets, threads and child processes are on this machine.
    pub fn within<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let enter = || move_into_link_name_space(self.namespace.as_fd(), Some(LinkNameSpaceType::Network));
        let outcome = thread::scope(|scope| scope.spawn(|| enter().map(|()| work()).unwrap()).join());
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// From now on, packets from there are dropped in silence.
    pub fn ignore(&self, other: &Self) {
        self.run(&format!("nft add rule ip chaos arrivals ip saddr {} drop", other.ip));
    }

    pub fn hear_all(&self) {
        self.run("nft flush chain ip chaos arrivals");
    }

    fn run(&self, script: &str) {
        assert!(self.within(|| Command::new("sh").args(["-c", script]).status()).unwrap().success(), "{script}");
    }
}
