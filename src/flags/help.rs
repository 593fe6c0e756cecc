//! The text of `--help`.

use std::collections::BTreeMap;

use super::{Class, Flag, Kind, Table};

const WIDTH: usize = 100;

/// Describes a subcommand, with its flags by class.
pub fn render(table: &Table) -> String {
    let mut text = wrap(table.about, 0, 0);
    text += &format!("\nUsage: mesolith {} {}\n\nFlags:\n", table.command, table.usage);
    for (flag, help) in working(table) {
        let note = match flag.default {
            Some(default) => format!(" Default: {default}"),
            None if flag.required => " Required.".into(),
            None => String::new(),
        };
        text += &format!("  {}\n{}", form(flag), wrap(&format!("{help}{note}"), 6, 6));
    }
    text += "  --help, --version\n";
    let classes = [
        ("Accepted with a warning, and without effect:", by_reason(table, false)),
        ("Not supported. These stop the start, except with a value in parentheses:", by_reason(table, true)),
    ];
    for (title, groups) in classes.iter().filter(|(_, groups)| !groups.is_empty()) {
        text += &format!("\n{title}\n");
        for (reason, flags) in groups {
            let flags: Vec<_> = flags.iter().map(|flag| format!("--{}{}", flag.name, exceptions(flag))).collect();
            text += &wrap(&format!("{reason}: {}", flags.join(" ")), 2, 6);
        }
    }
    if table.reads_variables {
        text += "\n";
        text += &wrap(FORMS, 0, 0);
    }
    text
}

const FORMS: &str = "A value follows = or a space, and file:///PATH reads it from a file. Dashes work in place of \
    underscores. MESOS_WORK_DIR stands in for --work_dir, and so on. A duration is a number and one of ns, us, ms, \
    secs, mins, hrs, days, weeks; a size, of B, KB, MB, GB, TB.";

/// The flags that work, each with its description. The required ones come first.
pub fn working(table: &Table) -> Vec<(&'static Flag, &'static str)> {
    let described = |flag: &'static Flag| if let Class::Works(help) = flag.class { Some((flag, help)) } else { None };
    let mut flags: Vec<_> = table.flags().filter_map(described).collect();
    flags.sort_by_key(|(flag, _)| !flag.required);
    flags
}

/// The refused flags or the ignored ones, grouped by their reason.
pub fn by_reason(table: &Table, refused: bool) -> BTreeMap<&'static str, Vec<&'static Flag>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for flag in table.flags() {
        if let (Class::Refused(reason), true) | (Class::Ignored(reason), false) = (flag.class, refused) {
            groups.entry(reason).or_default().push(flag);
        }
    }
    groups.values_mut().for_each(|flags| flags.sort_by_key(|flag| flag.name));
    groups
}

/// How a flag is written.
pub fn form(flag: &Flag) -> String {
    match flag.kind {
        Kind::Switch => format!("--[no-]{}", flag.name),
        kind => format!("--{}={}", flag.name, kind.placeholder()),
    }
}

/// The values that pass in silence, in parentheses.
pub fn exceptions(flag: &Flag) -> String {
    match flag.harmless_values() {
        [] => String::new(),
        values => format!(" ({})", values.join(", ")),
    }
}

fn wrap(text: &str, first_indent: usize, indent: usize) -> String {
    let mut lines = vec![" ".repeat(first_indent)];
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.trim().is_empty() => *line += word,
            Some(line) if line.len() + 1 + word.len() <= WIDTH => *line += &format!(" {word}"),
            _ => lines.push(" ".repeat(indent) + word),
        }
    }
    lines.join("\n") + "\n"
}
