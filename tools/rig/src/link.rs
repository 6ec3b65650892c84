//! A stretch of network that a test can cut.

use std::net::Ipv4Addr;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

use crate::free_port;

/// Relays one loopback port to another. While it is cut, connections open and hear nothing; when
/// it is mended, those that were open are closed.
pub struct Link {
    port: u16,
    is_cut: watch::Sender<bool>,
    relay: JoinHandle<()>,
}

impl Link {
    pub async fn to(far_port: u16) -> Self {
        let port = free_port();
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.expect("a free port");
        let (is_cut, watcher) = watch::channel(false);
        let relay = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((near, _)) = listener.accept().await {
                connections.spawn(carry(near, far_port, watcher.clone()));
            }
        });
        Self {
            port,
            is_cut,
            relay,
        }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn cut(&self) {
        self.is_cut.send_replace(true);
    }

    pub fn mend(&self) {
        self.is_cut.send_replace(false);
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.relay.abort();
    }
}

async fn carry(
    mut near: TcpStream,
    far_port: u16,
    mut is_cut: watch::Receiver<bool>,
) -> anyhow::Result<()> {
    let copy = async {
        let mut far = TcpStream::connect((Ipv4Addr::LOCALHOST, far_port)).await?;
        near.set_nodelay(true)?;
        far.set_nodelay(true)?;
        tokio::io::copy_bidirectional(&mut near, &mut far).await
    };
    tokio::select! {
        biased;
        _ = is_cut.wait_for(|&is_cut| is_cut) => {}
        copied = copy => return Ok(copied.map(drop)?),
    }
    is_cut.wait_for(|&is_cut| !is_cut).await?;
    Ok(())
}
