//! A device on a machine that has a proxy of its own.

use std::{
    fs,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use drover_proto::v1::Outcome;
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::{TcpListener, TcpStream},
};

use super::{furnish_namespace, network, run};
use crate::{
    policy::is_out_of_reach,
    rig::{Rig, ended, headless, inner_run, open_device, passes, rerun},
};

const PROXY: &str = "127.0.0.1:3128";
/// `ada:p@ss` in base64.
const CREDENTIALS: &str = "Proxy-Authorization: Basic YWRhOnBAc3M=\r\n";

/// Notes the first line of each request that has the password. Every tunnel leads to the one site.
async fn serve(
    client: TcpStream,
    site: SocketAddr,
    asked: Arc<Mutex<Vec<String>>>,
) -> std::io::Result<()> {
    let mut client = BufReader::new(client);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if client.read_line(&mut head).await? == 0 {
                return Ok(());
            }
        }
        if !head.contains(CREDENTIALS) || !head.contains("far.test") {
            return client
                .write_all(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
                .await;
        }
        asked
            .lock()
            .unwrap()
            .push(head.lines().next().unwrap().to_owned());
        if head.starts_with("CONNECT") {
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            return copy_bidirectional(&mut client, &mut TcpStream::connect(site).await?)
                .await
                .map(drop);
        }
        client
            .write_all(b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: 18\r\n\r\n<title>Far</title>")
            .await?;
    }
}

#[tokio::test]
#[ignore = "needs root; run ./tests/run"]
async fn pages_go_through_the_machines_proxy_and_a_policy_that_would_skip_the_guard_stops_the_device()
 {
    let Some(outer_network) = inner_run() else {
        let mut isolated = rerun(
            &["unshare", "--net", "--mount", "--propagation", "private"],
            &network(),
        );
        isolated
            .env("ALL_PROXY", format!("http://ada:p%40ss@{PROXY}"))
            .env("NO_PROXY", "alias.test");
        for name in ["http_proxy", "https_proxy"] {
            isolated.env_remove(name).env_remove(name.to_uppercase());
        }
        return passes(&mut isolated, "root, to make a network namespace").await;
    };
    let dir = tempfile::tempdir().unwrap();
    furnish_namespace(&outer_network, &dir.path().join("hosts")).await;
    let rig = Rig::with(headless(), dir, "0.0.0.0:0").await;
    let (listener, site, asked) = (
        TcpListener::bind(PROXY).await.unwrap(),
        rig.site.address,
        Arc::default(),
    );
    let noted = Arc::clone(&asked);
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(serve(client, site, Arc::clone(&noted)));
        }
    });

    // Only the proxy knows this name.
    for path in ["first", "second?a=1"] {
        assert_eq!(
            rig.ok(
                "navigate",
                json!({"url": format!("http://far.test/{path}")})
            )
            .await["title"],
            "Far"
        );
        assert!(
            asked
                .lock()
                .unwrap()
                .contains(&format!("GET http://far.test:80/{path} HTTP/1.1"))
        );
    }
    let shout = "new Promise((done) => { const it = new WebSocket('/shout'); it.onopen = () => \
                 it.send('hi'); it.onmessage = ({data}) => done(data) })";
    assert_eq!(rig.eval(shout).await, "HI");
    let barred = rig
        .call("navigate", json!({"url": "https://barred.test/"}))
        .await;
    let message = ended(&barred, Outcome::Failed, "NAVIGATION_ERROR");
    assert!(
        message.contains("403 Forbidden, so it does not allow that host or port"),
        "{message}"
    );
    assert!(
        message.contains(&format!("the proxy http://{PROXY}")) && !message.contains("ada"),
        "{message}"
    );

    assert_eq!(
        rig.show("<title>Loopback</title>").await["title"],
        "Loopback"
    );
    let excepted = crate::site::Site::start("198.51.100.7:0").await;
    let url = format!("http://alias.test:{}/", excepted.address.port());
    assert_eq!(
        rig.ok("navigate", json!({"url": url})).await["title"],
        "Other"
    );
    is_out_of_reach(&rig, &format!("198.51.100.7:{}", rig.relay.address.port())).await;

    // The mount is private to this process and its children.
    run("mount -t tmpfs none /etc/chromium && mkdir -p /etc/chromium/policies/managed").await;
    fs::write(
        "/etc/chromium/policies/managed/site.json",
        r#"{"ProxySettings": {"ProxyMode": "direct"}}"#,
    )
    .unwrap();
    let refusal = open_device(headless(), tempfile::tempdir().unwrap().path(), 1)
        .await
        .err()
        .unwrap()
        .to_string();
    assert!(
        refusal.contains("site.json sets the policy ProxySettings"),
        "{refusal}"
    );
}
