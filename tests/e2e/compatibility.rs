//! What a release has promised about its wire and its migrations.
//! `tests/fleet/compatibility.test.js` opens its homes.

use std::{collections::BTreeSet, fs};

use data_encoding::HEXLOWER;
use protox::prost_reflect::{DescriptorPool, FieldDescriptor, Kind};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn field(field: &FieldDescriptor) -> String {
    let kind = match field.kind() {
        Kind::Message(message) => message.full_name().to_owned(),
        Kind::Enum(choices) => choices.full_name().to_owned(),
        scalar => format!("{scalar:?}"),
    };
    let group = field
        .containing_oneof()
        .map(|it| format!(" in {}", it.name()))
        .unwrap_or_default();
    format!(
        "{} {} {:?} {kind}{group}",
        field.full_name(),
        field.number(),
        field.cardinality()
    )
}

fn schema() -> BTreeSet<String> {
    let files = fs::read_dir(format!("{ROOT}/proto/drover/v1"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let pool = DescriptorPool::from_file_descriptor_set(
        protox::compile(files, [format!("{ROOT}/proto")]).unwrap(),
    )
    .unwrap();
    let mut lines = BTreeSet::new();
    pool.all_messages()
        .for_each(|message| lines.extend(message.fields().map(|it| field(&it))));
    pool.all_enums().for_each(|choices| {
        lines.extend(
            choices
                .values()
                .map(|it| format!("{} {}", it.full_name(), it.number())),
        )
    });
    for rpc in pool
        .services()
        .flat_map(|service| service.methods().collect::<Vec<_>>())
    {
        let [up, down] = [rpc.is_client_streaming(), rpc.is_server_streaming()]
            .map(|streams| if streams { "stream " } else { "" });
        lines.insert(format!(
            "{}({up}{}) {down}{}",
            rpc.full_name(),
            rpc.input().name(),
            rpc.output().name()
        ));
    }
    for kind in ["sqlite", "postgres"] {
        for file in fs::read_dir(format!("{ROOT}/relay/database/migrations/{kind}"))
            .unwrap()
            .map(Result::unwrap)
        {
            let sum =
                HEXLOWER.encode(&drover_proto::ids::sha256(&fs::read(file.path()).unwrap())[..8]);
            lines.insert(format!(
                "migration {kind}/{} {sum}",
                file.file_name().display()
            ));
        }
    }
    lines
        .into_iter()
        .map(|line| line.replace("drover.v1.", ""))
        .collect()
}

#[test]
fn the_schema_and_the_migrations_are_only_ever_added_to() {
    let (path, now) = (format!("{ROOT}/tests/compatibility/schema.txt"), schema());
    let promised = fs::read_to_string(&path).unwrap();
    let broken: Vec<_> = promised
        .lines()
        .filter(|line| !now.contains(*line))
        .collect();
    assert!(
        broken.is_empty(),
        "these have been released, and must stay as they are:\n{}",
        broken.join("\n")
    );
    let listed: String = now.iter().map(|line| format!("{line}\n")).collect();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return fs::write(path, listed).unwrap();
    }
    assert!(
        listed == promised,
        "the schema has grown; record that with UPDATE_DOCS=1"
    );
}
