//! Messages about names that a user typed.

/// Says that `name` is no known `kind` of thing, suggests the nearest name and lists the choices.
pub fn unknown(kind: &str, name: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    const LISTED: usize = 30;
    let known: Vec<String> = known.into_iter().map(|n| n.as_ref().to_owned()).collect();
    let likeness = |other: &str| strsim::jaro_winkler(&name.to_lowercase(), &other.to_lowercase());
    let nearest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let suggestion = match nearest {
        Some(nearest) if likeness(nearest) > 0.75 => format!("; did you mean `{nearest}`?"),
        _ => ".".to_owned(),
    };
    let choices = known[..known.len().min(LISTED)].join(", ");
    let more = if known.len() > LISTED { ", …" } else { "" };
    format!("unknown {kind} `{name}`{suggestion} Choose from: {choices}{more}")
}

#[cfg(test)]
mod tests {
    use super::unknown;

    #[test]
    fn suggests_only_a_near_name() {
        let known = ["bandit", "maze"];
        assert!(unknown("environment", "Bandits", known).contains("did you mean `bandit`"));
        assert_eq!(
            unknown("environment", "xyz", known),
            "unknown environment `xyz`. Choose from: bandit, maze"
        );
    }
}
