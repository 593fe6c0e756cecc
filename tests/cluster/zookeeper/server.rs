//! Debian's ZooKeeper as a child process.

use std::{
    fs::{self, File},
    io::{Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread::sleep,
    time::Duration,
};

const JAR: &str = "/usr/share/java/zookeeper.jar";

/// Grants sessions of 1 s to 10 minutes. Dropping it kills it.
pub struct ZooKeeper {
    pub address: SocketAddr,
    pub child: Child,
    folder: PathBuf,
}

impl ZooKeeper {
    pub fn is_installed() -> bool {
        Path::new(JAR).exists()
    }

    /// Starts one on a free port of loopback, with its files in `folder`.
    pub fn on_loopback(folder: &Path) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut server = Self::spawn(folder, address);
        server.await_service();
        server
    }

    pub fn spawn(folder: &Path, address: SocketAddr) -> Self {
        fs::create_dir_all(folder).unwrap();
        let settings = format!(
            "clientPortAddress={}\nclientPort={}\ndataDir=./data\ntickTime=200\nminSessionTimeout=1000\n\
             maxSessionTimeout=600000\nmaxClientCnxns=0\npreAllocSize=1024\nadmin.enableServer=false\n",
            address.ip(),
            address.port()
        );
        fs::write(folder.join("zoo.cfg"), settings).unwrap();
        let mut java = Command::new("java");
        java.args(["-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-cp"]);
        java.arg(format!("{JAR}:/usr/share/java/slf4j-simple.jar"));
        java.args(["org.apache.zookeeper.server.ZooKeeperServerMain", "./zoo.cfg"]).current_dir(folder);
        java.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(folder.join("log")).unwrap());
        Self { address, child: java.spawn().unwrap(), folder: folder.into() }
    }

    pub fn await_service(&mut self) {
        let address = self.address;
        let ask = || {
            let (mut socket, mut answer) = (TcpStream::connect(address)?, String::new());
            socket.set_read_timeout(Some(Duration::from_secs(1)))?;
            socket.write_all(b"srvr")?;
            socket.read_to_string(&mut answer).map(|_| answer)
        };
        for _ in 0..2400 {
            if ask().is_ok_and(|answer| answer.contains("Mode: standalone")) {
                return;
            } else if self.child.try_wait().unwrap().is_some() {
                break;
            }
            sleep(Duration::from_millis(50));
        }
        panic!("ZooKeeper does not start: {}", fs::read_to_string(self.folder.join("log")).unwrap());
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Starts it again with the data that it had.
    pub fn restart(&mut self) {
        self.kill();
        *self = Self::spawn(&self.folder, self.address);
        self.await_service();
    }

    pub fn url(&self) -> String {
        format!("zk://{}/mesos", self.address)
    }
}

impl Drop for ZooKeeper {
    fn drop(&mut self) {
        self.kill();
    }
}
