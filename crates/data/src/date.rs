//! ISO 8601 dates as points in time.

use chrono::format::{Parsed, StrftimeItems, parse};

const FORMS: [&str; 6] = ["%F", "%Y-%m", "%F %R", "%F %T%.f", "%F %R%#z", "%F %T%.f%#z"];

/// Days from 1970 to `2024-01`, `2024-01-31` or `2024-01-31T18:30:05.5+01:00`. A space may stand for
/// the `T`, and the seconds and the zone are optional.
pub(crate) fn days(cell: &str) -> Option<f64> {
    // chrono takes a year of any length, which would make a date of the range `1-5`.
    if cell.find('-') != Some(4) {
        return None;
    }
    let cell = cell.replacen('T', " ", 1);
    let mut fields = FORMS.iter().find_map(|form| {
        let mut fields = Parsed::new();
        parse(&mut fields, &cell, StrftimeItems::new(form)).ok().map(|()| fields)
    })?;
    fields.set_day(fields.day().unwrap_or(1).into()).ok()?;
    let moment = fields.to_naive_date().ok()?.and_time(fields.to_naive_time().unwrap_or_default());
    let seconds = moment.and_utc().timestamp_micros() as f64 / 1e6;
    Some((seconds - f64::from(fields.offset().unwrap_or(0))) / 86_400.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_days_as_the_calendar_does() {
        for (cell, expected) in [
            ("1970-01", 0.0),
            ("1900-03-01", -25_508.0),
            ("2000-02-29", 11_016.0),
            ("2024-12-31 18:00", 20_088.75),
            ("2024-12-31T18:00:00.000Z", 20_088.75),
            ("2025-01-01T00:00:00+06:00", 20_088.75),
            ("2024-12-31 12:00:00-06", 20_088.75),
        ] {
            assert_eq!(days(cell), Some(expected), "{cell}");
        }
        for cell in ["2024", "10-19", "1900-02-29", "2024-13", "2024-01-31 noon", "2024-01-31-7"] {
            assert_eq!(days(cell), None, "{cell}");
        }
    }
}
