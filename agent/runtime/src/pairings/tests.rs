use drover_proto::v1::AccountPairing;
use tokio::time::sleep;

use super::*;

const CODE: &str = "abcd-0123";
const ADDRESS: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(192, 0, 2, 1));

fn client(number: usize) -> LanClient {
    LanClient {
        key: format!("key-{number}"),
        name: format!("laptop-{number}"),
        address: format!("192.0.2.{number}"),
    }
}

fn load(dir: &tempfile::TempDir) -> Pairings {
    Pairings::load(dir.path(), Kind::Server).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_request_expires_and_its_code_then_lets_nobody_in() {
    let dir = tempfile::tempdir().unwrap();
    let pairings = load(&dir);
    let asked = Instant::now();
    let decision = pairings.ask(client(1), CODE.into()).unwrap();
    let refusal = decision.wait().await.unwrap_err();
    assert_eq!(refusal.message, "its owner did not answer in time");
    assert_eq!(asked.elapsed(), PAIRING_TIMEOUT);
    assert_eq!(
        pairings.approve(CODE, Lasts::Always).unwrap_err().code(),
        ErrorCode::NoMatch
    );
    assert_eq!(pairings.list(), json!({"requests": [], "clients": []}));
}

#[tokio::test(start_paused = true)]
async fn a_late_approval_holds_and_only_always_survives_a_restart() {
    for lasts in [Lasts::UntilRestart, Lasts::Always] {
        let dir = tempfile::tempdir().unwrap();
        let pairings = load(&dir);
        let decision = pairings.ask(client(1), CODE.into()).unwrap();
        let approving = async {
            sleep(PAIRING_TIMEOUT - Duration::from_secs(1)).await;
            assert!(pairings.approve("abcd-0124", lasts).is_err());
            pairings.approve("ABCD 0123", lasts).unwrap();
        };
        assert_eq!(tokio::join!(decision.wait(), approving).0, Ok(()));
        assert!(pairings.find("key-1", ADDRESS).is_some());

        let restarted = load(&dir);
        assert_eq!(restarted.seed, pairings.seed);
        assert_eq!(
            restarted.find("key-1", ADDRESS).is_some(),
            lasts == Lasts::Always
        );
    }
}

#[tokio::test(start_paused = true)]
async fn requests_are_bounded_and_one_address_has_only_its_latest() {
    let dir = tempfile::tempdir().unwrap();
    let pairings = load(&dir);
    let ask = |number| pairings.ask(client(number), CODE.into());
    let mut waiting: Vec<_> = (0..MAX_REQUESTS).map(|it| ask(it).unwrap()).collect();
    assert!(ask(MAX_REQUESTS).is_err());
    let _latest = ask(0).unwrap();
    let refusal = waiting.remove(0).wait().await.unwrap_err();
    assert!(refusal.message.starts_with("a later request"));
    waiting.pop();
    assert!(ask(MAX_REQUESTS).is_ok());
}

#[tokio::test(start_paused = true)]
async fn only_a_device_shows_the_code_and_takes_an_answer_without_it() {
    for kind in [Kind::Server, Kind::Device] {
        let dir = tempfile::tempdir().unwrap();
        let pairings = Pairings::load(dir.path(), kind).unwrap();
        let _decision = pairings.ask(client(1), CODE.into()).unwrap();
        let is_device = kind == Kind::Device;
        assert_eq!(pairings.list().to_string().contains(CODE), is_device);
        assert!(pairings.approve("abcd-0124", Lasts::Always).is_err());
        assert_eq!(pairings.approve("", Lasts::Always).is_ok(), is_device);
    }
}

#[tokio::test(start_paused = true)]
async fn a_device_that_has_said_no_is_left_alone_for_ten_minutes() {
    let dir = tempfile::tempdir().unwrap();
    let pairings = Pairings::load(dir.path(), Kind::Device).unwrap();
    let ask = |number| pairings.ask(client(number), CODE.into());
    let decision = ask(1).unwrap();
    pairings.decline("").unwrap();
    assert_eq!(
        decision.wait().await.unwrap_err().code(),
        ErrorCode::PairDenied
    );
    sleep(DENIAL - Duration::from_secs(1)).await;
    assert!(ask(1).is_err() && ask(2).is_ok());
    sleep(Duration::from_secs(1)).await;
    assert!(ask(1).is_ok());
}

#[test]
fn a_released_file_is_written_back_as_it_was() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join(SERVER_FILE);
    let client =
        json!({"key": "key-1", "name": "laptop", "address": "192.0.2.1", "paired": "then"});
    let stored = json!({"key": "07".repeat(32), "clients": [client]});
    private_file::write_json(&path, VERSION, &stored).unwrap();
    let before = std::fs::read(&path).unwrap();
    let pairings = load(&dir);
    pairings.replace(pairings.all_but("")).unwrap();
    assert_eq!(std::fs::read(&path).unwrap(), before);
}

fn grant(seconds: u64) -> AccountGrant {
    AccountGrant {
        ticket: AccountPairing::default(),
        sign_in: "s".into(),
        until: Instant::now() + Duration::from_secs(seconds),
    }
}

#[tokio::test(start_paused = true)]
async fn a_pairing_by_account_ends_with_its_last_ticket_and_is_never_stored() {
    let dir = tempfile::tempdir().unwrap();
    let pairings = load(&dir);
    let begun = Instant::now();
    pairings.admit_by_account(&client(1), grant(120)).unwrap();
    assert!(load(&dir).find("key-1", ADDRESS).is_none());
    let renewing = async {
        sleep(Duration::from_secs(100)).await;
        pairings.admit_by_account(&client(1), grant(120)).unwrap();
    };
    tokio::join!(pairings.until_revoked("key-1"), renewing);
    assert_eq!(begun.elapsed(), Duration::from_secs(220));
    assert!(pairings.find("key-1", ADDRESS).is_none());
    assert_eq!(pairings.list()["clients"], json!([]));
}

#[tokio::test(start_paused = true)]
async fn a_ticket_neither_shortens_an_approval_nor_undoes_a_revocation() {
    let dir = tempfile::tempdir().unwrap();
    let pairings = load(&dir);
    pairings.admit(&client(1), Lasts::Always).unwrap();
    for number in [1, 2] {
        pairings
            .admit_by_account(&client(number), grant(120))
            .unwrap();
    }
    pairings.revoke("key-2").unwrap();
    let refusal = pairings.admit_by_account(&client(2), grant(120));
    assert_eq!(refusal.unwrap_err().code(), ErrorCode::PairDenied);
    sleep(DENIAL).await;
    pairings.admit_by_account(&client(2), grant(120)).unwrap();
    assert!(load(&dir).find("key-1", ADDRESS).is_some());
    assert!(pairings.account_grant("key-1").is_none());
}
