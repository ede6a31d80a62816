//! What to say about a name that is not known.

const MOST_OFFERED: usize = 30;
/// Comparing two names takes the product of their lengths.
const LONGEST_COMPARED: usize = 100;

/// Says that there is no such `kind`, and offers the nearest name, or else all of them.
pub(crate) fn unknown(
    kind: &str,
    name: &str,
    known: impl IntoIterator<Item = impl AsRef<str>>,
) -> String {
    let known: Vec<_> = known.into_iter().map(|it| it.as_ref().to_owned()).collect();
    let advice = match nearest(name, &known) {
        Some(near) => format!("did you mean `{near}`?"),
        None if known.is_empty() => "there are none".into(),
        None if known.len() > MOST_OFFERED => format!("none of the {} is like it", known.len()),
        None => format!("choose from `{}`", known.join("`, `")),
    };
    format!("there is no {kind} `{name}`; {advice}")
}

/// The name of which this one could be a misspelling.
pub(crate) fn nearest<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>) -> Option<S> {
    let plain = |name: &str| name.to_lowercase().replace(['_', '-'], "");
    let distance = |other: &S| strsim::osa_distance(&plain(name), &plain(other.as_ref()));
    let known = known.into_iter().filter(|_| name.len() <= LONGEST_COMPARED);
    known.min_by_key(distance).filter(|it| distance(it) <= (name.len() / 3).max(1))
}
