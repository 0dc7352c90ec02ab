//! What a page of the public web can do to local services. In the namespace, a site that listens on
//! all addresses is a public one as `alias.test`, and a local one as `localhost`.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use drover_device::Options;
use serde_json::{Value, json};

use super::{HOSTS, furnish_namespace, network};
use crate::{
    rig::{Rig, headless, inner_run, passes, rerun},
    site::Site,
};

/// Calls a service in the ways that a worker has too, and gives how its WebSocket ended.
const CALLS: &str = "async (service, name) => {
  const blind = {mode: 'no-cors', referrerPolicy: 'no-referrer'};
  const socket = new WebSocket(service.replace('http', 'ws') + '/shout');
  for (const end = Date.now() + 200; Date.now() < end; );
  const ended = new Promise((done) => (socket.onopen = socket.onerror = (event) => done(event.type)));
  await Promise.allSettled([
    fetch(`${service}/read/${name}`),
    fetch(`${service}/blind/${name}`, blind),
    fetch(`${service}/post/${name}`, {...blind, method: 'POST', body: 'a'}),
    fetch(`/redirect?${service}/redirected/${name}`, blind),
  ]);
  return ended;
}";

/// Makes those calls from each kind of document and worker.
const EVERYWHERE: &str = "async (calls, service, name) => {
  const script = (place) => `(${calls})('${service}', '${name}/${place}')`;
  const ask = (worker, place) => new Promise((done) => {
    const {port1, port2} = new MessageChannel();
    port1.onmessage = ({data}) => done(data);
    worker.postMessage(script(place), [port2]);
  });
  const frame = (properties) => document.body.appendChild(Object.assign(document.createElement('iframe'), properties));
  const ends = [await eval(script('page')), await frame({}).contentWindow.eval(script('blank'))];
  frame({sandbox: 'allow-scripts', srcdoc: `<script>${script('sandboxed')}.then((it) => parent.postMessage(it, '*'))</script>`});
  ends.push(await new Promise((done) => (onmessage = ({data}) => done(data))));
  ends.push(await ask(new Worker('/obeying.js'), 'worker'), await ask(new SharedWorker('/obeying.js').port, 'shared'));
  await navigator.serviceWorker.register('/obeying.js');
  ends.push(await ask((await navigator.serviceWorker.ready).active, 'service'));
  const framed = frame({src: `${service}/framed/${name}/`, referrerPolicy: 'no-referrer'});
  await new Promise((done) => (framed.onload = done));
  return [...new Set(ends)];
}";

async fn call_everywhere(rig: &Rig, service: &str, name: &str) -> Value {
    rig.eval(&format!(
        "({EVERYWHERE})({}, '{service}', '{name}')",
        json!(CALLS)
    ))
    .await
}

fn asked(site: &Site, part: &str) -> Vec<String> {
    site.requests()
        .into_iter()
        .filter(|path| path.contains(part) && !path.starts_with("/redirect?"))
        .collect()
}

/// The browser takes any certificate, as it would one from a company's own authority.
fn trusting(dir: &Path) -> Options {
    let (real, wrapper) = (
        headless().chromium.unwrap_or("chromium".into()),
        dir.join("trusting"),
    );
    fs::write(
        &wrapper,
        format!(
            "#!/bin/sh\nexec {} --ignore-certificate-errors \"$@\"\n",
            real.display()
        ),
    )
    .unwrap();
    fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755)).unwrap();
    Options {
        chromium: Some(wrapper),
        ..headless()
    }
}

#[tokio::test]
#[ignore = "needs root; run ./tests/run"]
async fn a_public_page_leads_to_local_ones_and_calls_none() {
    let Some(outer_network) = inner_run() else {
        let mut isolated = rerun(
            &["unshare", "--net", "--mount", "--propagation", "private"],
            &network(),
        );
        return passes(&mut isolated, "root, to make a network namespace").await;
    };
    let dir = tempfile::tempdir().unwrap();
    let hosts = dir.path().join("hosts");
    furnish_namespace(&outer_network, &hosts).await;
    let rig = Rig::with(trusting(dir.path()), dir, "0.0.0.0:0").await;
    let site = Site::start("0.0.0.0:0").await;
    let (secure, _serving) = site.self_signed().await;
    let (public, plain) = (
        secure.replace("127.0.0.1", "alias.test"),
        format!("http://localhost:{}", site.address.port()),
    );
    let in_public = |html: &str| site.page(html).replace(&site.url(""), &public);

    // The browser's first public page is one that no job has named, and it calls at once.
    let eager = in_public(&format!(
        "<img referrerpolicy=no-referrer src={secure}/image/public/ onerror=\"fetch('/done')\">"
    ));
    rig.show(&format!("<a target=_blank href=/redirect?{eager}>Away</a>"))
        .await;
    rig.ok("click", json!({"selector": "Away"})).await;
    site.asked_for("/done").await;

    // That page stays open beside the local one.
    rig.show("<body>").await;
    for (service, name) in [(&plain, "plain"), (&secure, "secure")] {
        assert_eq!(
            call_everywhere(&rig, service, name).await,
            json!(["open"]),
            "{name}"
        );
        for place in ["page", "blank", "sandboxed", "worker", "shared", "service"] {
            assert_eq!(
                asked(&site, &format!("/{name}/{place}")).len(),
                4,
                "{name} {place}"
            );
        }
        assert_eq!(asked(&site, &format!("/framed/{name}/")).len(), 1);
    }
    rig.ok("navigate", json!({"url": in_public("<body>")}))
        .await;
    for service in [&plain, &secure] {
        assert_eq!(
            call_everywhere(&rig, service, "public").await,
            json!(["error"]),
            "{service}"
        );
    }
    let log = rig.ok("get-network-log", json!({})).await.to_string();
    assert!(
        log.contains("a page of the public web may not call a local address"),
        "{log}"
    );
    assert_eq!(call_everywhere(&rig, &public, "own").await, json!(["open"]));

    // So it is in a local page's frame.
    let framed = in_public(&format!(
        "<script>({CALLS})('{secure}', 'public/').then((it) => fetch('/' + it))</script>"
    ));
    rig.show(&format!("<iframe src={framed}></iframe>")).await;
    site.asked_for("/error").await;
    assert_eq!(asked(&site, "/public/"), [""; 0]);

    let form = format!("<form method=post action={plain}/signed-in><button>Go on</button></form>");
    rig.ok("navigate", json!({"url": in_public(&form)})).await;
    rig.ok("click", json!({"selector": "Go on"})).await;
    assert_eq!(
        rig.ok("wait-for-navigation", json!({})).await["url"],
        format!("{plain}/signed-in")
    );

    // So it may where the local site's service worker passes each request on.
    rig.eval(
        "navigator.serviceWorker.register('/passing.js').then(() => \
         navigator.serviceWorker.ready).then(() => 0)",
    )
    .await;
    let link = site
        .page(&format!("<a href={plain}/by-worker>Back</a>"))
        .replace("127.0.0.1", "alias.test");
    for preloading in ["disable", "enable"] {
        rig.eval(&format!(
            "navigator.serviceWorker.ready.then((it) => it.navigationPreload.{preloading}())"
        ))
        .await;
        rig.ok("navigate", json!({"url": link})).await;
        rig.ok("click", json!({"selector": "Back"})).await;
        assert_eq!(
            rig.ok("wait-for-navigation", json!({})).await["title"],
            "Other",
            "{preloading}"
        );
        assert_eq!(
            rig.eval("navigator.serviceWorker.controller.scriptURL")
                .await,
            format!("{plain}/passing.js")
        );
    }

    // A public name that comes to lead to this machine is followed only once a job has opened it.
    let moved = format!("http://moved.test:{}/moved", site.address.port());
    let fetch =
        format!("fetch('{moved}', {{mode: 'no-cors'}}).then(() => 'reached', () => 'failed')");
    rig.ok(
        "navigate",
        json!({"url": site.page("<body>").replace("127.0.0.1", "alias.test")}),
    )
    .await;
    assert_eq!(rig.eval(&fetch).await, "failed");
    fs::write(&hosts, format!("{HOSTS}127.0.0.1 moved.test\n")).unwrap();
    assert_eq!(rig.eval(&fetch).await, "failed");
    assert_eq!(
        rig.ok("navigate", json!({"url": moved})).await["title"],
        "Other"
    );
}
