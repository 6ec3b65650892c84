//! Loopback ports that no other test can take.

use std::fs::File;
use std::net::Ipv4Addr;
use std::ops::Range;
use std::sync::atomic::{AtomicU16, Ordering};

use crate::eventually;

/// Below the range that the kernel gives to outgoing connections.
const PORTS: Range<u16> = 20_000..32_000;

/// Reserves a port until this process ends, so a server can also be restarted on it.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(PORTS.start);
    std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed))
        .take_while(|port| PORTS.contains(port))
        .find(|&port| reserve(port).is_ok())
        .expect("no loopback port is free")
}

fn reserve(port: u16) -> anyhow::Result<()> {
    let locks = std::env::temp_dir().join("spillway-ports");
    std::fs::create_dir_all(&locks)?;
    let lock = File::create(locks.join(port.to_string()))?;
    lock.try_lock()?;
    // The probe must not listen: a child that another thread is spawning would keep it open a moment.
    let probe = tokio::net::TcpSocket::new_v4()?;
    probe.set_reuseaddr(true)?;
    probe.bind((Ipv4Addr::LOCALHOST, port).into())?;
    std::mem::forget(lock);
    Ok(())
}

/// Waits until something listens on the loopback port.
pub async fn wait_for_port(port: u16) {
    let address = (Ipv4Addr::LOCALHOST, port);
    eventually(&format!("a server on port {port}"), async || {
        tokio::net::TcpStream::connect(address).await.is_ok()
    })
    .await;
}
