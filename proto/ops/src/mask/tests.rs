use data_encoding::BASE64;
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

fn masker(values: &[String]) -> Masker {
    Masker::new(values.iter().map(|value| (value, "#".to_owned())))
}

fn in_pieces(masker: &Masker, text: &str, size: usize) -> String {
    let mut stream = Stream::default();
    let mut shown = Vec::new();
    for piece in text.as_bytes().chunks(size) {
        shown.extend_from_slice(&stream.push(masker, piece));
    }
    shown.extend(stream.finish(masker));
    String::from_utf8(shown).unwrap()
}

#[test]
fn a_line_that_cannot_go_on_as_a_secret_is_not_held_back() {
    let masker = masker(&["yellow-submarine".to_owned()]);
    assert_eq!(*Stream::default().push(&masker, b"ready\n"), *b"ready\n");
    assert_eq!(*Stream::default().push(&masker, b"ready"), *b"read");
}

#[test]
fn a_cover_hides_what_a_cut_leaves_of_a_secret() {
    let masker = masker(&["yellow-submarine".to_owned()]);
    let mut stream = AsteriskStream::new(true);
    let shown = [
        stream.push(&masker, b"submarine, yellow-submarine, yellow-s"),
        stream.cut(&masker),
    ]
    .concat();
    assert_eq!(shown, b"*********, ****************, ********");
}

#[test]
fn what_a_node_has_left_of_a_secret_beside_its_cut_is_hidden() {
    let masker = masker(&["yellow-submarine".to_owned()]);
    assert_eq!(
        masker.cut_text("…w-submarine, yellow-submarine, yellow-sub…"),
        "…***********, #, **********…"
    );
}

#[test]
fn a_secret_with_the_mark_of_a_cut_is_masked_and_leaves_the_others_cuts_masked() {
    let (masker, mut stream) = (
        masker(&["yellow-submarine".to_owned(), "wait…for-it".to_owned()]),
        AsteriskStream::new(false),
    );
    let shown = [
        stream.push(&masker, "wait…for-it, yellow-sub…".as_bytes()),
        stream.finish(&masker),
    ]
    .concat();
    assert_eq!(
        String::from_utf8(shown).unwrap(),
        "*************, **********…"
    );
}

#[test]
fn endless_colours_after_the_start_of_a_secret_are_not_held_back() {
    let text = format!("y{}", "\x1b[0m".repeat(20));
    assert_eq!(
        Stream::default().push(&masker(&["yellow-submarine".to_owned()]), text.as_bytes()),
        text.as_bytes()
    );
}

#[test]
fn a_value_is_masked_as_postgresql_and_nginx_log_it() {
    let masker = masker(&["it's \"Käse\"".to_owned()]);
    assert_eq!(
        masker.text(r#"password 'it''s "Käse"' ?k=it's \x22K\xC3\xA4se\x22"#),
        "password '#' ?k=#"
    );
}

#[test]
fn base64_that_a_page_made_of_accented_letters_is_masked() {
    assert_eq!(
        masker(&["pässwörd".to_owned()]).text("Basic cORzc3f2cmQ="),
        "Basic #"
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_value_gets_through_however_the_stream_is_cut(
        values in prop::collection::vec("[ab]{3,5}", 1..4),
        text in "[abz]{0,40}",
        size in 1..8usize,
    ) {
        let masker = masker(&values);
        let shown = in_pieces(&masker, &text, size);
        prop_assert!(values.iter().all(|value| !shown.contains(value)));
        prop_assert_eq!(shown.matches('z').count(), text.matches('z').count());
        prop_assert_eq!(shown == text, values.iter().all(|value| !text.contains(value)));
        prop_assert_eq!(shown, masker.text(&text));
    }

    #[test]
    fn a_cover_moves_no_byte_and_hides_just_the_secrets(
        values in prop::collection::vec("[ab]{3,5}", 1..4),
        text in "[abz]{0,40}",
        size in 1..8usize,
    ) {
        let mut expected = text.clone().into_bytes();
        for start in 0..text.len() {
            for value in values.iter().filter(|value| text[start..].starts_with(*value)) {
                expected[start..start + value.len()].fill(b'*');
            }
        }
        let (masker, mut stream) = (masker(&values), AsteriskStream::new(false));
        let mut shown: Vec<u8> = text.as_bytes().chunks(size).flat_map(|piece| stream.push(&masker, piece)).collect();
        shown.extend(stream.finish(&masker));
        prop_assert_eq!(shown, expected);
    }

    #[test]
    fn a_value_that_grep_has_coloured_a_part_of_is_masked(
        value in "[a-z0-9]{8,20}",
        start in 0..4usize,
        end in 4..8usize,
        size in 1..30usize,
    ) {
        let colour = |text: &str| {
            format!("PW={}\x1b[01;31m\x1b[K{}\x1b[m\x1b[K{} ", &text[..start], &text[start..end], &text[end..])
        };
        let (masker, mut stream, text) = (masker(std::slice::from_ref(&value)), AsteriskStream::new(false), colour(&value));
        prop_assert_eq!(in_pieces(&masker, &text, size).replacen('#', "", 1), "PW=\x1b[01;31m\x1b[K\x1b[m\x1b[K ");
        let mut shown: Vec<u8> = text.as_bytes().chunks(size).flat_map(|piece| stream.push(&masker, piece)).collect();
        shown.extend(stream.finish(&masker));
        prop_assert_eq!(String::from_utf8(shown).unwrap(), colour(&"*".repeat(value.len())));
    }

    #[test]
    fn a_value_that_a_terminal_has_wrapped_is_masked_and_its_lines_stay(
        value in "[a-z]{4}[a-z ]{0,8}[a-z]{4}",
        column in 1..8usize,
        wrap in " \r|\r\n| \x08",
        size in 1..30usize,
    ) {
        let masker = masker(std::slice::from_ref(&value));
        let text = format!("PW={}{wrap}{}.\r\n", &value[..column], &value[column..]);
        let mut stream = AsteriskStream::of_terminal(false);
        let covered: Vec<u8> = text.as_bytes().chunks(size).flat_map(|piece| stream.push(&masker, piece)).collect();
        prop_assert_eq!(covered, text.replace(|c: char| c == ' ' || c.is_ascii_lowercase(), "*").into_bytes());
    }

    #[test]
    fn a_value_that_is_typed_and_erased_at_a_prompt_that_redraws_is_masked(
        value in "[A-Z]{1,4}[0-9]{6,20}",
        hint in "|\"|\" more|\n|\r\n|\x1b\\[90m password\x1b\\[0m",
        size in 1..60usize,
    ) {
        let masker = masker(std::slice::from_ref(&value));
        let draw = |typed: &str| format!("\r\x1b[0K> auth {typed}{hint}\r\x1b[9C");
        let lengths = (1..=value.len()).chain((1..value.len()).rev());
        let text: String = lengths.clone().map(|length| draw(&value[..length])).collect();
        let expected: String =
            lengths.map(|length| draw(&if length < 4 { value[..length].to_owned() } else { "*".repeat(length) })).collect();
        let mut stream = AsteriskStream::of_terminal(false).following_corrections();
        let mut shown: Vec<u8> = text.as_bytes().chunks(size).flat_map(|piece| stream.push(&masker, piece)).collect();
        shown.extend(stream.finish(&masker));
        prop_assert_eq!(String::from_utf8(shown).unwrap(), expected);
    }

    #[test]
    fn a_value_that_is_corrected_or_typed_between_quotes_is_masked(
        value in "[A-Z]{6,20}",
        mistake_at in 1..6usize,
        mistake in "|z\x08\x1b\\[K|é\x08 \x08|zz\x1b\\[2D| \rx\r|x\r\x1b\\[9G",
        after_each_key in "|'\x08|';\x08\x08",
        moves_back in 0..30usize,
        size in 1..60usize,
    ) {
        let masker = masker(std::slice::from_ref(&value));
        let keys = |part: &str| part.chars().map(|key| format!("{key}{after_each_key}")).collect::<String>();
        let (start, end, back) = (keys(&value[..mistake_at]), keys(&value[mistake_at..]), "\x08".repeat(moves_back));
        let text = format!("wait… $ p='{start}{mistake}{end}{back}\r\n$ ");
        let mut stream = AsteriskStream::of_terminal(false).following_corrections();
        let mut shown: Vec<u8> = text.as_bytes().chunks(size).flat_map(|piece| stream.push(&masker, piece)).collect();
        shown.extend(stream.finish(&masker));
        prop_assert_eq!(shown.len(), text.len());
        let shown = String::from_utf8(shown).unwrap().replace("[K", "").replace("[2D", "").replace("[9G", "");
        prop_assert!(shown.starts_with("wait… $ p='*") && !shown.contains(|c: char| c.is_ascii_uppercase()), "{:?}", shown);
    }

    #[test]
    fn base64_is_masked_at_any_alignment_and_across_line_ends(
        value in "[!-~]{6,90}",
        before in 0..70usize,
        after in 0..4usize,
        line_end in "\r?\n",
        size in 1..100usize,
    ) {
        let encoded = BASE64.encode(format!("{}{value}{}", " ".repeat(before), " ".repeat(after)).as_bytes());
        let lines: Vec<&str> = encoded.as_bytes().chunks(76).map(|line| str::from_utf8(line).unwrap()).collect();
        let shown = in_pieces(&masker(std::slice::from_ref(&value)), &lines.join(&line_end), size);
        let left = shown.chars().filter(|c| !"#=\r\n".contains(*c)).count();
        // Only the characters that hold a bit of the spaces may be left.
        prop_assert!(left <= (before * 8).div_ceil(6) + (after * 8).div_ceil(6) + 1, "{}", shown);
    }
}

#[test]
fn a_value_is_masked_as_a_browser_spells_each_part_of_an_address() {
    let masker = masker(&["it's a p@ss/wörd{1}".to_owned()]);
    let spellings = [
        "it%27s%20a%20p@ss/w%C3%B6rd{1}",
        "it's%20a%20p@ss/w%C3%B6rd%7B1%7D",
        "it's%20a%20p@ss/w%C3%B6rd{1}",
    ];
    assert_eq!(spellings.map(|spelling| masker.text(spelling)), ["#"; 3]);
}

#[test]
fn a_coloured_word_with_which_a_secret_starts_stays_in_a_recording() {
    let (masker, mut stream) = (
        masker(&["postgres://app:pw@db".to_owned()]),
        AsteriskStream::of_terminal(false),
    );
    let listing = "\x1b[34mpostgres\x1b[0m\r\n$ ".repeat(3).into_bytes();
    assert_eq!(
        [stream.push(&masker, &listing), stream.finish(&masker)].concat(),
        listing
    );
}

#[test]
fn a_mistake_at_a_prompt_that_redraws_does_not_show_what_was_typed_before() {
    let (masker, mut stream) = (
        masker(&["s3cr3t-v4lue".to_owned()]),
        AsteriskStream::of_terminal(false).following_corrections(),
    );
    let shown = [
        stream.push(&masker, b"\r> s3c\r> s3cr\r> s3crX\r> s3cr\r"),
        stream.finish(&masker),
    ]
    .concat();
    assert_eq!(shown, b"\r> s3c\r> ****\r> ****X\r> ****\r");
}

#[test]
fn a_cut_hides_a_secret_that_was_corrected_and_not_finished() {
    let (masker, mut stream) = (
        masker(&["s3cr3t-v4lue".to_owned()]),
        AsteriskStream::of_terminal(false).following_corrections(),
    );
    let shown = [
        stream.push(&masker, b"$ p=s3cX\x08r3t-v"),
        stream.cut(&masker),
    ]
    .concat();
    assert_eq!(shown, b"$ p=****\x08*****");
}

#[test]
fn a_recording_hides_what_is_on_either_side_of_a_typing_mistake() {
    let masker = masker(&["Vq7mZt4Kp9Xw2Rb8Ln5c".to_owned(), "Password-1".to_owned()]);
    let mut stream = AsteriskStream::of_terminal(false).following_corrections();
    let shown = [
        stream.push(&masker, b"Password: Vq7mZt4Kp9Yw2Rb8Ln5c\r\n"),
        stream.finish(&masker),
    ]
    .concat();
    assert_eq!(shown, b"Password: **********Y*********\r\n");
}
