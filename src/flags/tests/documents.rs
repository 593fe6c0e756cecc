use std::{env, fmt::Write, fs};

use crate::flags::{
    Flag, Table, help,
    tables::{AGENT, HOOKS_TRY, LOCAL, MASTER},
};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/flags.md");
const MARK: &str = "<!-- From here on the page is written by: UPDATE_DOCS=1 cargo test -p mesolith --lib docs -->\n";

fn section(title: &str, table: &Table, belongs: impl Fn(&Flag) -> bool) -> String {
    let mut text = format!("\n## {title}\n\n| Flag | Default | Meaning |\n|---|---|---|\n");
    for (flag, meaning) in help::working(table).into_iter().filter(|(flag, _)| belongs(flag)) {
        let default =
            flag.default.map_or(if flag.required { "required" } else { "" }.into(), |text| format!("`{text}`"));
        let old_name = flag.old_name.map(|name| format!(" Also `--{name}`.")).unwrap_or_default();
        let cells = [format!("`{}`", help::form(flag)), default, format!("{}{old_name}", meaning.replace('*', "\\*"))];
        writeln!(text, "| {} |", cells.map(|cell| cell.replace('|', "\\|")).join(" | ")).unwrap();
    }
    for (refused, title) in [(false, "Accepted with a warning"), (true, "Not supported")] {
        let mut list = String::new();
        for (reason, flags) in help::by_reason(table, refused) {
            let flags = flags.into_iter().filter(|flag| belongs(flag));
            let flags: Vec<_> = flags.map(|flag| format!("`--{}`{}", flag.name, help::exceptions(flag))).collect();
            if !flags.is_empty() {
                writeln!(list, "- {}{}: {}", reason[..1].to_uppercase(), &reason[1..], flags.join(", ")).unwrap();
            }
        }
        if !list.is_empty() {
            write!(text, "\n### {title}\n\n{list}").unwrap();
        }
    }
    text
}

#[test]
fn the_docs_list_what_the_tables_hold() {
    let shared = |flag: &Flag| [&MASTER, &AGENT].map(|table| table.find(flag.name).map(|own| format!("{own:?}")));
    let shared = |flag: &Flag| matches!(shared(flag), [master, agent] if master == agent);
    let reference = [
        section("Master and agent", &MASTER, shared),
        section("`mesolith master`", &MASTER, |flag| !shared(flag)),
        section("`mesolith agent`", &AGENT, |flag| !shared(flag)),
        section("`mesolith local`", &LOCAL, |_| true),
        section("`mesolith hooks try`", &HOOKS_TRY, |_| true),
    ];
    let page = fs::read_to_string(PAGE).unwrap();
    let expected = format!("{}{MARK}{}", page.split_once(MARK).unwrap().0, reference.concat());
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, &expected).unwrap();
    } else {
        assert!(page == expected, "docs/flags.md is out of date: run this test with UPDATE_DOCS=1");
    }
}

#[test]
fn help_names_every_flag_within_100_columns() {
    for table in [&MASTER, &AGENT, &LOCAL, &HOOKS_TRY] {
        let text = help::render(table);
        assert_eq!(text.lines().find(|line| line.len() > 100), None);
        assert_eq!(
            table.flags().map(|flag| flag.name).find(|name| !text.replace("[no-]", "").contains(&format!("--{name}"))),
            None
        );
    }
}
