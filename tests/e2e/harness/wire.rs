//! A path to the relay, for UDP and TCP, that a test can cut without root.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream, UdpSocket,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    runtime::Runtime,
};

/// Up is towards the relay.
#[derive(Clone, Copy)]
pub enum Flow {
    UdpUp,
    UdpDown,
    TcpUp,
    TcpDown,
}

impl Flow {
    pub const UDP: &[Self] = &[Self::UdpUp, Self::UdpDown];
    pub const TCP: &[Self] = &[Self::TcpUp, Self::TcpDown];
    pub const ALL: &[Self] = &[Self::UdpUp, Self::UdpDown, Self::TcpUp, Self::TcpDown];
}

#[derive(Default)]
struct Switches {
    cut: [AtomicBool; 4],
    /// How many more bytes pass before everything is cut.
    allowance: Mutex<Option<usize>>,
    tcp_connections: Mutex<Vec<Instant>>,
}

impl Switches {
    fn passes(&self, flow: Flow, bytes: usize) -> bool {
        let mut allowance = self.allowance.lock().unwrap();
        *allowance = allowance.map(|left| left.saturating_sub(bytes));
        *allowance != Some(0) && !self.cut[flow as usize].load(Ordering::SeqCst)
    }
}

pub struct Wire {
    pub url: String,
    switches: Arc<Switches>,
    _runtime: Runtime,
}

impl Wire {
    pub fn to(relay: SocketAddr) -> Self {
        Self::split(relay, relay)
    }

    pub fn split(tcp: SocketAddr, udp: SocketAddr) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let (address, switches) = (super::fleet::own_address(), Arc::<Switches>::default());
        runtime.spawn(carry_tcp(
            runtime.block_on(TcpListener::bind(address)).unwrap(),
            tcp,
            switches.clone(),
        ));
        runtime.spawn(carry_udp(
            runtime.block_on(UdpSocket::bind(address)).unwrap().into(),
            udp,
            switches.clone(),
        ));
        Self {
            url: format!("https://{address}"),
            switches,
            _runtime: runtime,
        }
    }

    /// From now on exactly these flows are cut: datagrams vanish, and TCP's bytes are held back.
    pub fn cut(&self, flows: &[Flow]) {
        *self.switches.allowance.lock().unwrap() = None;
        for &flow in Flow::ALL {
            self.switches.cut[flow as usize].store(
                flows.iter().any(|cut| *cut as usize == flow as usize),
                Ordering::SeqCst,
            );
        }
    }

    /// Cuts everything once this many bytes have passed, until the next [`Self::cut`].
    pub fn cut_after(&self, bytes: usize) {
        *self.switches.allowance.lock().unwrap() = Some(bytes);
    }

    pub fn is_used_up(&self) -> bool {
        *self.switches.allowance.lock().unwrap() == Some(0)
    }

    /// When each TCP connection since the last call came.
    pub fn take_tcp_connections(&self) -> Vec<Instant> {
        std::mem::take(&mut self.switches.tcp_connections.lock().unwrap())
    }
}

async fn carry_tcp(listener: TcpListener, relay: SocketAddr, switches: Arc<Switches>) {
    while let Ok((client, _)) = listener.accept().await {
        switches
            .tcp_connections
            .lock()
            .unwrap()
            .push(Instant::now());
        let Ok(server) = TcpStream::connect(relay).await else {
            continue;
        };
        drop((client.set_nodelay(true), server.set_nodelay(true)));
        let ((from_client, to_client), (from_server, to_server)) =
            (client.into_split(), server.into_split());
        let switches = switches.clone();
        tokio::spawn(async move {
            tokio::select! {
                _ = pump(from_client, to_server, Flow::TcpUp, &switches) => {}
                _ = pump(from_server, to_client, Flow::TcpDown, &switches) => {}
            }
        });
    }
}

async fn pump(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    flow: Flow,
    switches: &Switches,
) -> Option<()> {
    let mut buffer = vec![0; 65_536];
    loop {
        let length = from.read(&mut buffer).await.unwrap_or(0);
        while !switches.passes(flow, length) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        to.write_all(buffer.get(..length).filter(|bytes| !bytes.is_empty())?)
            .await
            .ok()?;
    }
}

async fn carry_udp(front: Arc<UdpSocket>, relay: SocketAddr, switches: Arc<Switches>) {
    let (mut backs, mut buffer) = (BTreeMap::new(), vec![0; 65_536]);
    while let Ok((length, client)) = front.recv_from(&mut buffer).await {
        let back = backs.entry(client).or_insert_with(|| {
            let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
            socket.set_nonblocking(true).unwrap();
            let back = Arc::new(UdpSocket::from_std(socket).unwrap());
            tokio::spawn(carry_udp_back(
                back.clone(),
                front.clone(),
                client,
                switches.clone(),
            ));
            back
        });
        if switches.passes(Flow::UdpUp, length) {
            drop(back.send_to(&buffer[..length], relay).await);
        }
    }
}

async fn carry_udp_back(
    back: Arc<UdpSocket>,
    front: Arc<UdpSocket>,
    client: SocketAddr,
    switches: Arc<Switches>,
) {
    let mut buffer = vec![0; 65_536];
    while let Ok(length) = back.recv(&mut buffer).await {
        if switches.passes(Flow::UdpDown, length) {
            drop(front.send_to(&buffer[..length], client).await);
        }
    }
}
