use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

fn admits(all: &Credentials, principal: &str, secret: &str) -> bool {
    all.admit(&Credential::new(principal, secret).unwrap())
}

#[test]
fn both_formats_read_alike_however_they_were_saved() {
    let json = "{\"credentials\": [\n{\"principal\": \"a\", \"secret\": \"x:1\"},\n{\"principal\": \"b\", \"secret\": \"y\"}]}";
    for clean in [json, "a x:1\nb\ty"] {
        for text in [clean.into(), format!("\u{feff}\r\n{}  \r\n", clean.replace('\n', " \r\n\r\n"))] {
            let all: Credentials = text.parse().unwrap();
            assert!(admits(&all, "a", "x:1") && admits(&all, "b", "y") && all.count() == 2, "{text:?}");
            assert!(![("a", "y"), ("a", ""), ("a", "x:1 "), ("c", "")].iter().any(|(who, key)| admits(&all, who, key)));
        }
    }
    for text in ["\u{feff}a x \r\n", "\u{feff} {\"principal\": \"a\", \"secret\": \"x\"}\r\n"] {
        assert_eq!(text.parse::<Credential>().unwrap().to_basic(), "Basic YTp4");
    }
}

#[test]
fn a_mistake_is_an_error_that_says_where_and_shows_no_secret() {
    for (text, expected) in [
        ("a hunter2\n\nb hunter2 c", "line 3: expected JSON, or"),
        ("a:hunter2 x", "line 1: a principal must not"),
        ("a hunter2\na other", "line 2: the principal \"a\" has another secret"),
        (r#"{"credentials": [{"principal": "a", "password": "hunter2"}]}"#, "credentials[0]: expected"),
        (r#"{"credentials": [{"principal": "a", "secret": "hunter2"#, "not valid JSON"),
        (r#"{"principal": "a", "secret": "hunter2"}"#, "names no principal"),
        (" \n", "names no principal"),
    ] {
        let fault = text.parse::<Credentials>().unwrap_err().0;
        assert!(fault.contains(expected) && !fault.contains("hunter2"), "{fault}");
    }
    assert!(!format!("{:?}", "a hunter2".parse::<Credentials>()).contains("hunter2"));
}

#[test]
fn a_header_that_is_not_basic_is_no_credential() {
    for header in ["", "Basic", "Basic !!!", "Bearer YTp4", "Basic YQ==", "Basic Ong=", "Basic /zp4"] {
        assert!(Credential::from_basic(header.as_bytes()).is_none(), "{header}");
    }
    assert_eq!(Credential::from_basic(b"basic  YTp4eQ ").unwrap().secret(), "xy");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_secret_survives_its_header(principal in "[a-zé @]{1,8}", secret in ".*") {
        let read = Credential::from_basic(Credential::new(&principal, &secret).unwrap().to_basic().as_bytes()).unwrap();
        prop_assert_eq!((read.principal(), read.secret()), (&*principal, &*secret));
    }
}
