//! Which windows a tuple falls into.

use std::fmt::{self, Display};
use std::time::Duration;

use squall_dataplane::{Result, Side, ensure};

/// No time, and no size, is further from 0. Sums of them then fit an `i64`.
pub(super) const FURTHEST: i64 = 1 << 60;

/// The shape of windows. Each includes its start and not its end, and ends on a multiple of its slide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub(super) kind: Kind,
    /// In milliseconds or tuples. A session's is its gap.
    pub(super) size: i64,
    pub(super) slide: i64,
    /// The length of the pieces that all windows are made of.
    pane: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Time,
    Tuples,
    Session,
}

impl Window {
    /// Windows of this length, one after another.
    pub fn tumbling(size: Duration) -> Self {
        Self::sliding(size, size)
    }

    /// Windows of this length, one of which ends every `slide`.
    pub fn sliding(size: Duration, slide: Duration) -> Self {
        Self::new(Kind::Time, millis(size), millis(slide))
    }

    /// Windows that last until their key has had no tuple for `gap`.
    pub fn session(gap: Duration) -> Self {
        Self::new(Kind::Session, millis(gap), millis(gap))
    }

    /// Windows of so many of a key's tuples, one after another.
    pub fn tumbling_tuples(size: u64) -> Self {
        Self::sliding_tuples(size, size)
    }

    /// The last `size` of a key's tuples, after every `slide` of them.
    pub fn sliding_tuples(size: u64, slide: u64) -> Self {
        Self::new(Kind::Tuples, size.into(), slide.into())
    }

    /// The stream of the tuples that came too late. Of a join, it has those of the left input.
    pub const fn late<T>() -> Side<T> {
        Side::new(LATE[0])
    }

    /// The late tuples of a join's right input.
    pub const fn late_right<T>() -> Side<T> {
        Side::new(LATE[1])
    }

    fn new(kind: Kind, size: u128, slide: u128) -> Self {
        let [size, slide] = [size, slide].map(|it| it.try_into().unwrap_or(i64::MAX));
        Self { kind, size, slide, pane: common_divisor(size, slide) }
    }

    pub(super) fn check(self) -> Result {
        let unit = if self.kind == Kind::Tuples { "tuples" } else { "milliseconds" };
        ensure!(
            self.slide > 0 && (1..=FURTHEST).contains(&self.size),
            "a window's size, slide and gap are whole {unit}, from 1 to 2^60"
        );
        ensure!(self.slide <= self.size, "{self} would leave tuples out; shorten the slide");
        Ok(())
    }

    /// The start of the pane that has this position.
    #[inline]
    pub(super) fn pane_of(self, position: i64) -> i64 {
        position - position.rem_euclid(self.pane)
    }

    /// The end of the first window that has this position.
    #[inline]
    pub(super) fn first_end(self, position: i64) -> i64 {
        position - position.rem_euclid(self.slide) + self.slide
    }

    /// Whether a window may have closed that a tuple with this time belongs to.
    #[inline]
    pub(super) fn is_late(self, time: i64, now: i64) -> bool {
        time < now && (self.kind == Kind::Session || self.first_end(time) <= now)
    }
}

pub(super) const LATE: [&str; 2] = ["late", "late_right"];

/// Checkpoints hold this text, to notice a change of shape.
impl Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { size, slide, .. } = self;
        match self.kind {
            Kind::Time => write!(f, "windows of {size} ms every {slide} ms"),
            Kind::Tuples => write!(f, "windows of {size} tuples every {slide}"),
            Kind::Session => write!(f, "sessions with a gap of {size} ms"),
        }
    }
}

/// 0, which `check` refuses, for a duration that would have to be rounded.
fn millis(duration: Duration) -> u128 {
    if duration.subsec_nanos().is_multiple_of(1_000_000) { duration.as_millis() } else { 0 }
}

fn common_divisor(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}
