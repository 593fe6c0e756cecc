//! Columns of text. Every cell is made [`printable`].

use unicode_width::UnicodeWidthStr;

use super::printable;

/// In characters. An id is never cut.
const LONGEST_CELL: usize = 255;
/// The last column has the messages, and moves no other.
const LONGEST_LAST_CELL: usize = 2000;
/// A wider cell pushes only its own row aside, so that it does not pad all the others.
const WIDEST_COLUMN: usize = 100;

/// Lines up rows under their headings. An empty cell shows a dash.
pub fn render<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    render_used(headings, &[], rows)
}

/// Like [`render`], without those of the `optional` columns in which every cell is empty.
pub fn render_used<const N: usize>(
    headings: [&str; N],
    optional: &[&str],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows = Vec::from_iter(rows);
    let is_used =
        |column: usize| !optional.contains(&headings[column]) || rows.iter().any(|row| !row[column].is_empty());
    let is_shown = std::array::from_fn(is_used);
    let dashed = |row: [String; N]| row.map(|cell| if cell.is_empty() { "-".into() } else { cell });
    align([headings.map(String::from)].into_iter().chain(rows.into_iter().map(dashed)), is_shown)
}

/// Lines up values beside their labels, and leaves out the empty ones.
pub fn fields<'a>(pairs: impl IntoIterator<Item = (&'a str, String)>) -> String {
    align(
        pairs.into_iter().filter(|(_, value)| !value.is_empty()).map(|(label, value)| [label.into(), value]),
        [true; 2],
    )
}

fn align<const N: usize>(rows: impl Iterator<Item = [String; N]>, is_shown: [bool; N]) -> String {
    let (mut rows, mut widths) = (Vec::from_iter(rows), [0; N]);
    for (column, cell) in rows.iter_mut().flat_map(|row| row.iter_mut().enumerate()) {
        *cell = printable(cell, if column + 1 == N { LONGEST_LAST_CELL } else { LONGEST_CELL });
        widths[column] = widths[column].max(cell.width().min(WIDEST_COLUMN));
    }
    let mut text = String::new();
    for row in &rows {
        for ((cell, width), _) in row.iter().zip(widths).zip(is_shown).filter(|(_, is_shown)| *is_shown) {
            text += cell;
            text.extend(std::iter::repeat_n(' ', width.saturating_sub(cell.width()) + 2));
        }
        text.truncate(text.trim_end_matches(' ').len());
        text.push('\n');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_whatever_the_width_of_their_characters() {
        let rows = [["日本語", "1"], ["e\u{301}", ""], ["\x1b", "3\n"]].map(|row| row.map(String::from));
        assert_eq!(render(["NAME", "N"], rows), "NAME    N\n日本語  1\ne\u{301}       -\n\\u{1b}  3\\n\n");
    }

    #[test]
    fn one_huge_cell_is_cut_and_does_not_pad_the_other_rows() {
        let text = render(["A", "B"], [["x".repeat(9999), "1".into()], ["y".into(), "2".into()]]);
        assert_eq!(Vec::from_iter(text.lines().map(str::len)), [103, 261, 103]);
    }

    #[test]
    fn an_empty_field_is_left_out() {
        assert_eq!(
            fields([("Name", "a".into()), ("Executor", String::new()), ("Id", "1".into())]),
            "Name  a\nId    1\n"
        );
    }
}
