//! The ways out other than a page's requests. These run in the network namespace, against listeners
//! of their own.

use std::{
    fs,
    io::ErrorKind,
    net::{TcpListener, UdpSocket},
};

use serde_json::json;
use tokio::process::Command;

use super::{HOSTS, run};
use crate::{
    policy::reach_by_script,
    rig::{Rig, browser_of, command_line, eventually},
};

const NOBODY: u32 = 65534;

fn listen(address: &str) -> (TcpListener, u16) {
    let listener = TcpListener::bind((address, 0)).unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

pub async fn a_name_that_changes_leads_nowhere_new(rig: &Rig) {
    let (hosts, (near, port)) = (rig.dir.path().join("hosts"), listen("169.254.7.7"));
    fs::write(&hosts, format!("{HOSTS}198.51.100.7 fickle.test\n")).unwrap();
    let refused = rig
        .call(
            "navigate",
            json!({"url": format!("http://fickle.test:{port}/")}),
        )
        .await;
    assert!(
        refused
            .error
            .unwrap()
            .message
            .contains("ERR_CONNECTION_REFUSED"),
        "the name has passed the check"
    );
    fs::write(&hosts, format!("{HOSTS}169.254.7.7 fickle.test\n")).unwrap();
    rig.ok(
        "new-tab",
        json!({"url": rig.site.page("<body>"), "partition": "other", "persistent": false}),
    )
    .await;
    reach_by_script(rig, &format!("fickle.test:{port}")).await;
    assert_eq!(near.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

pub async fn calls_and_datagrams_pass_the_guard_or_nothing(rig: &Rig) {
    // WebRTC does nothing without a default route. Both ends of this link are in the namespace, so
    // it leads nowhere.
    run(
        "ip link add here type veth peer name there && ip address add 192.0.2.7/24 dev here && ip \
         link set here up && ip link set there up && ip route add default dev here",
    )
    .await;
    rig.ok("close-browser", json!({})).await;
    rig.show("<body>").await;
    let ((near, near_port), (allowed, allowed_port)) =
        (listen("169.254.7.7"), listen("198.51.100.7"));
    let datagrams = UdpSocket::bind("0.0.0.0:0").unwrap();
    datagrams.set_nonblocking(true).unwrap();
    let udp_port = datagrams.local_addr().unwrap().port();
    let script =
        format!(
            "(async () => {{
           const urls = ['stun:alias.test:{udp_port}', 'stun:198.51.100.7:{udp_port}', 'turn:198.51.100.7:{udp_port}',
             'turn:near.test:{near_port}?transport=tcp', 'turn:169.254.7.7:{near_port}?transport=tcp',
             'turn:198.51.100.7:{allowed_port}?transport=tcp'];
           window.call = new RTCPeerConnection({{iceServers: [{{urls, username: 'a', credential: 'b'}}]}});
           call.createDataChannel('');
           await call.setLocalDescription();
           return new WebTransport('https://198.51.100.7:{udp_port}/').ready.then(() => 'open', (error) => error.name);
         }})()"
        );
    assert_eq!(rig.eval(&script).await, "WebTransportError");
    eventually("the call to an address that is allowed", async || {
        allowed.accept().is_ok()
    })
    .await;
    rig.show("<body>").await;
    assert_eq!(near.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(
        datagrams.recv(&mut [0; 1]).unwrap_err().kind(),
        ErrorKind::WouldBlock
    );
}

pub async fn no_other_user_gets_through_the_proxy(rig: &Rig) {
    let flags = command_line(browser_of(rig.dir.path()));
    let (_, proxy) = flags.split_once("--proxy-server=").unwrap();
    let port = proxy.split(';').next().unwrap().rsplit(':').next().unwrap();
    let greet = format!(
        r"exec 3<>/dev/tcp/127.0.0.1/{port} && echo -n open: && printf '\5\1\0' >&3 && head -c 2 <&3"
    );
    for (user, answer) in [(0, "open:\x05\0"), (NOBODY, "open:")] {
        let output = Command::new("bash")
            .args(["-c", &greet])
            .uid(user)
            .current_dir("/")
            .output()
            .await
            .unwrap();
        assert_eq!(output.stdout, answer.as_bytes(), "user {user}");
    }
}
