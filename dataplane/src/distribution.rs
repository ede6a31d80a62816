//! A small histogram of any unit, which can be sent, added and subtracted cheaply.

use serde::{Deserialize, Serialize};

use crate::Latency;

/// A float's exponent and the first five bits of its mantissa name a bucket: 32 to each doubling.
const DROPPED_BITS: u32 = 47;

/// How values are spread, exact to 3%. Those below zero count as zero, except in the sum.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Distribution {
    /// The buckets in use, in order, with their counts.
    buckets: Vec<(u32, u64)>,
    sum: f64,
}

impl Distribution {
    /// Records a value so many times, if it is finite.
    pub fn record(&mut self, value: f64, count: u64) {
        if (self.sum + value * count as f64).is_finite() {
            // Rounded up, so that a power of two is the last value of its bucket.
            let bits = if value > 0.0 { value.to_bits() } else { 0 };
            self.add_to(bits.div_ceil(1 << DROPPED_BITS) as u32, count);
            self.sum += value * count as f64;
        }
    }

    /// Adds another's values.
    pub fn add(&mut self, other: &Self) {
        other.buckets.iter().for_each(|&(bucket, count)| self.add_to(bucket, count));
        self.sum += other.sum;
    }

    /// What was recorded after `earlier`.
    pub fn since(&self, earlier: &Self) -> Self {
        let before = |bucket| earlier.position(bucket).map_or(0, |at| earlier.buckets[at].1);
        let grown = self.buckets.iter().map(|&(it, count)| (it, count.saturating_sub(before(it))));
        Self { buckets: grown.filter(|it| it.1 > 0).collect(), sum: self.sum - earlier.sum }
    }

    /// How many values there are.
    pub fn count(&self) -> u64 {
        self.count_up_to(f64::INFINITY)
    }

    /// How many values do not exceed `limit`. It is exact for a power of two.
    pub fn count_up_to(&self, limit: f64) -> u64 {
        self.buckets.iter().take_while(|it| top_of(it.0) <= limit).map(|it| it.1).sum()
    }

    /// The sum of the values.
    pub fn sum(&self) -> f64 {
        self.sum
    }

    /// The value that this share of them does not exceed, such as 0.99.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let (rank, mut seen) = ((share * self.count() as f64).ceil() as u64, 0);
        let reached = self.buckets.iter().find(|(_, count)| {
            seen += count;
            seen >= rank
        });
        reached.map(|it| top_of(it.0))
    }

    fn position(&self, bucket: u32) -> Result<usize, usize> {
        self.buckets.binary_search_by_key(&bucket, |it| it.0)
    }

    fn add_to(&mut self, bucket: u32, count: u64) {
        match self.position(bucket) {
            Ok(at) => self.buckets[at].1 += count,
            Err(at) => self.buckets.insert(at, (bucket, count)),
        }
    }
}

fn top_of(bucket: u32) -> f64 {
    f64::from_bits(u64::from(bucket) << DROPPED_BITS)
}

/// In seconds.
impl From<&Latency> for Distribution {
    fn from(latency: &Latency) -> Self {
        let (mut seconds, histogram) = (Self::default(), latency.histogram());
        for step in histogram.iter_recorded() {
            let nanos = histogram.median_equivalent(step.value_iterated_to());
            seconds.record(nanos as f64 / 1e9, step.count_at_value());
        }
        seconds
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_are_close_and_differences_are_exact() {
        let mut all = Distribution::default();
        (1..=1000).for_each(|value| all.record(value.into(), 1));
        let earlier = all.clone();
        assert!((990.0..990.0 * 1.032).contains(&all.quantile(0.99).unwrap()));
        assert_eq!((all.count_up_to(512.0), all.sum()), (512, 500_500.0));

        [f64::NAN, f64::INFINITY, -2.0, 4.0].into_iter().for_each(|value| all.record(value, 3));
        let later = all.since(&earlier);
        assert_eq!((later.count(), later.sum()), (6, 6.0));
        assert_eq!([0.5, 1.0].map(|share| later.quantile(share)), [Some(0.0), Some(4.0)]);
        assert_eq!(all.since(&all).quantile(0.5), None);
    }
}
