//! Draws a profile as one self-contained SVG, with callees below their callers.
//!
//! The usual library for this, inferno, is under the CDDL and would be linked into every job.

use std::fmt::{self, Display};

use crate::profile::{Frame, Profile};

const HEADER: usize = 68;
const LINE: usize = 18;
/// Frames below this share of the whole are not drawn.
const NARROWEST: f64 = 0.0001;
/// How many letters span the picture, until the script has measured the window.
const LETTERS: f64 = 170.0;

impl Profile {
    /// The flamegraph. It can be zoomed and searched in a browser.
    pub fn flamegraph(&self, title: &str) -> String {
        Picture { profile: self, title }.to_string()
    }
}

struct Picture<'a> {
    profile: &'a Profile,
    title: &'a str,
}

struct Bar<'a> {
    name: &'a str,
    depth: usize,
    start: u64,
    micros: u64,
}

impl<'a> Picture<'a> {
    fn share(&self, micros: u64) -> f64 {
        micros as f64 / self.profile.root.micros.max(1) as f64
    }

    fn lay_out(&self, bar: Bar<'a>, frame: &'a Frame, bars: &mut Vec<Bar<'a>>) {
        let (mut start, depth) = (bar.start, bar.depth + 1);
        bars.push(bar);
        let mut callees: Vec<_> = frame.callees.iter().collect();
        callees.sort_by_key(|(name, _)| name.starts_with('['));
        for (name, callee) in callees {
            if self.share(callee.micros) >= NARROWEST {
                self.lay_out(Bar { name, depth, start, micros: callee.micros }, callee, bars);
            }
            start = start.saturating_add(callee.micros);
        }
    }
}

impl Display for Picture<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Profile { duration, notes, root } = self.profile;
        let mut bars = Vec::new();
        self.lay_out(Bar { name: "all", depth: 0, start: 0, micros: root.micros }, root, &mut bars);
        let top = HEADER + LINE * notes.len();
        let height = top + LINE * (bars.iter().map(|bar| bar.depth).max().unwrap_or(0) + 2);
        let (title, seconds) = (Text(self.title), duration.as_secs_f64());
        write!(
            f,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="{height}">
<title>{title}</title>
<style>{}</style>
<rect width="100%" height="100%" fill="white"/>
<text x="8" y="22" id="heading">{title}, for {seconds:.1} s</text>
<text x="99%" y="22" id="search">Search</text>
<text x="8" y="42" id="details">Width is time. Orange: the job and other crates. Yellow: Squall, std and C. Blue: waiting. Green: a child process. Click to zoom.</text>
"#,
            include_str!("flamegraph.css")
        )?;
        for (index, note) in notes.iter().enumerate() {
            writeln!(f, r#"<text x="8" y="{}">{}</text>"#, 42 + LINE * (index + 1), Text(note))?;
        }
        for Bar { name, depth, start, micros } in bars {
            let (x, width) = (100.0 * self.share(start), 100.0 * self.share(micros));
            let label: String = name.chars().take((width / 100.0 * LETTERS) as usize).collect();
            writeln!(
                f,
                r#"<svg class="{}" x="{x:.4}%" y="{}" width="{width:.4}%" height="{LINE}"><title>{} ({:.1} ms, {width:.2}%)</title><rect width="100%" height="100%"/><text x="3" y="13">{}</text></svg>"#,
                kind(name, depth),
                top + LINE * depth,
                Text(name),
                micros as f64 / 1000.0,
                Text(&label),
            )?;
        }
        writeln!(f, "<script><![CDATA[\n{}]]></script>\n</svg>", include_str!("flamegraph.js"))
    }
}

/// A frame's class in the style sheet.
fn kind(name: &str, depth: usize) -> &'static str {
    let first_crate =
        name.split_once("::").and_then(|(head, _)| head.rsplit(['<', '&', ' ']).next());
    match first_crate {
        _ if name.starts_with("[waiting") || name == "[idle]" => "waiting",
        _ if name.starts_with("[child process]") => "child",
        _ if depth < 2 || name.starts_with('[') => "group",
        None | Some("std" | "core" | "alloc" | "squall") => "library",
        Some("squall_acker" | "squall_components" | "squall_dataplane") => "library",
        Some(_) => "job",
    }
}

/// Users' text, as XML.
struct Text<'a>(&'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.chars().try_for_each(|letter| match letter {
            '&' => f.write_str("&amp;"),
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            // XML cannot hold these, even escaped.
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => f.write_str("\u{fffd}"),
            _ => letter.fmt(f),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn names_stay_text() {
        let (mut profile, name) = (Profile::default(), "</title><script>&\u{1}");
        profile.add([name], Duration::from_millis(3));
        profile.add(["other"], Duration::from_millis(1));
        profile.notes.insert(name.into());
        let svg = profile.flamegraph(name);
        assert_eq!(svg.matches("<script>").count(), 1);
        assert!(
            svg.contains("&lt;/title&gt;&lt;script&gt;&amp;\u{fffd} (3.0 ms, 75.00%)"),
            "{svg}"
        );
    }

    #[test]
    fn a_profile_without_samples_is_drawn() {
        assert!(Profile::default().flamegraph("brief").contains("all (0.0 ms, 0.00%)"));
    }
}
