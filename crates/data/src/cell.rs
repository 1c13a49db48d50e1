//! What the text of one cell means.

const MISSING: [&str; 13] =
    ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", ".", "-", "--", "?"];

/// The character between a number's whole part and its fraction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DecimalMark {
    /// `2.5`
    Point,
    /// `2,5`
    Comma,
}

/// Whether the cell is empty or a usual spelling of a missing value, such as `NA` or `null`.
pub fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|spelling| cell.eq_ignore_ascii_case(spelling))
}

/// The cell's value, if it is a finite number written with `mark` and no grouping of digits.
pub fn number(cell: &str, mark: DecimalMark) -> Option<f64> {
    let value = match mark {
        DecimalMark::Comma if cell.contains('.') => return None,
        DecimalMark::Comma => cell.replace(',', ".").replace('−', "-").parse(),
        DecimalMark::Point if cell.is_ascii() => cell.parse(),
        DecimalMark::Point => cell.replace('−', "-").parse(),
    };
    value.ok().filter(|value: &f64| value.is_finite())
}

/// Whether a person would call the cell a number, even one that [`number`] refuses: `1,200`, `$5`,
/// `(3)` or `12%`.
pub(crate) fn looks_numeric(cell: &str) -> bool {
    let is_dressing = |c: char| c.is_whitespace() || "$€£¥%()<>\"'’,+-−".contains(c);
    let core = cell.trim_matches(is_dressing);
    let is_grouped = |part: &str| {
        part.chars().all(|c| c.is_ascii_digit() || c.is_whitespace() || ",'’".contains(c))
    };
    // Two points make a date or a version, unless a comma follows them as in 1.234.567,8.
    let is_dotted = core.matches('.').count() > 1 && !core.contains(',');
    let has_digit = core.bytes().any(|byte| byte.is_ascii_digit());
    has_digit
        && (core.replace(',', ".").parse::<f64>().is_ok()
            || !is_dotted && core.split('.').all(is_grouped))
}

/// Whether the cell has a comma that can only be a decimal mark: `2,5` and `0,125` do, but `1,234`
/// may be a thousand.
pub(crate) fn shows_decimal_comma(cell: &str) -> bool {
    let Some((whole, fraction)) = cell.trim_start_matches(['-', '+', '−']).split_once(',') else {
        return false;
    };
    let may_group = (1..=3).contains(&whole.len()) && whole != "0" && fraction.len() == 3;
    !may_group && number(cell, DecimalMark::Comma).is_some()
}
