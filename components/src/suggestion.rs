//! What to say about a name that is not known.

/// Says that there is no such `kind`, and offers the nearest name, or else all of them.
pub(crate) fn unknown(
    kind: &str,
    name: &str,
    known: impl IntoIterator<Item = impl AsRef<str>>,
) -> String {
    let known: Vec<_> = known.into_iter().map(|it| it.as_ref().to_owned()).collect();
    let distance = |other: &String| strsim::osa_distance(&plain(name), &plain(other));
    let nearest = known.iter().min_by_key(|it| distance(it));
    let advice = match nearest {
        Some(near) if distance(near) <= (name.len() / 3).max(1) => {
            format!("did you mean `{near}`?")
        }
        Some(_) => format!("choose from `{}`", known.join("`, `")),
        None => "there are none".into(),
    };
    format!("there is no {kind} `{name}`; {advice}")
}

fn plain(name: &str) -> String {
    name.to_lowercase().replace(['_', '-'], "")
}
