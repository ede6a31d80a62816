//! The partitions that a task holds, and how far each is acked.

use std::collections::HashMap;
use std::mem;

use squall_dataplane::{Spout, SpoutOutput, Supply};

use crate::AckedPrefix;

/// How a [`KafkaSpout`](super::KafkaSpout) knows a record again.
#[derive(Clone, Copy, Debug)]
pub struct KafkaId {
    topic: u32,
    pub(super) partition: i32,
    pub(super) offset: i64,
    /// The partition's number among those of all topics.
    pub(super) number: u32,
    /// A record that is read a second time is not acked by its first reading.
    reading: u32,
}

/// A partition that the group has assigned to this task.
#[derive(Default)]
pub(super) struct Claim {
    /// Absent until the first record, or the partition's end, shows where reading began.
    prefix: Option<AckedPrefix<i64>>,
    reading: u32,
    next_offset: i64,
    number: u32,
    has_caught_up: bool,
    pub committed: Option<i64>,
    /// What the last committed checkpoint has.
    pub checkpointed: Option<i64>,
    /// It is being handed over, so its further records are left to the next owner.
    pub is_leaving: bool,
}

impl Claim {
    /// The offset before which all is acked.
    pub fn position(&self) -> Option<i64> {
        self.prefix.as_ref().map(AckedPrefix::position)
    }

    pub fn pending(&self) -> usize {
        self.prefix.as_ref().map_or(0, AckedPrefix::pending)
    }
}

#[derive(Default)]
pub(super) struct Claims {
    /// Every topic seen so far, with its claims by partition.
    topics: Vec<(String, Vec<Option<Claim>>)>,
    readings: u32,
    numbers: HashMap<(usize, usize), u32>,
    /// What the engine has yet to hear of partitions, by their numbers.
    news: Vec<(u32, Supply)>,
}

impl Claims {
    pub fn add(&mut self, topic: &str, partition: i32) {
        let index = self.index(topic.as_bytes()).unwrap_or_else(|| {
            self.topics.push((topic.into(), Vec::new()));
            self.topics.len() - 1
        });
        let (claims, partition) = (&mut self.topics[index].1, partition as usize);
        claims.resize_with(claims.len().max(partition + 1), || None);
        let unused = self.numbers.len() as u32;
        let number = *self.numbers.entry((index, partition)).or_insert(unused);
        claims[partition] = Some(Claim { number, ..Claim::default() });
        self.news.push((number, Supply::Behind));
    }

    pub fn get(&mut self, topic: &str, partition: i32) -> Option<&mut Claim> {
        let index = self.index(topic.as_bytes())?;
        self.topics[index].1.get_mut(partition as usize)?.as_mut()
    }

    pub fn remove_leaving(&mut self) {
        for claim in self.topics.iter_mut().flat_map(|(_, claims)| claims) {
            let left = claim.take_if(|claim| claim.is_leaving);
            self.news.extend(left.map(|claim| (claim.number, Supply::CaughtUp)));
        }
    }

    /// Kafka tells of a partition's end only when a fetch finds nothing, which a busy one never does.
    pub fn compare_with_ends(&mut self, end_of: impl Fn(&str, i32) -> Option<i64>) {
        for (topic, claims) in &mut self.topics {
            for (partition, claim) in (0..).zip(claims) {
                if let Some(claim) = claim.as_mut().filter(|it| !it.has_caught_up)
                    && end_of(topic, partition).is_some_and(|end| end <= claim.next_offset)
                {
                    claim.has_caught_up = true;
                    self.news.push((claim.number, Supply::CaughtUp));
                }
            }
        }
    }

    pub fn report<S: Spout>(&mut self, out: &mut SpoutOutput<S>) {
        self.news.drain(..).for_each(|(number, supply)| out.report_partition(number, supply));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, i32, &Claim)> {
        self.topics.iter().flat_map(|(topic, claims)| {
            (0..).zip(claims).filter_map(|(number, it)| Some((&**topic, number, it.as_ref()?)))
        })
    }

    pub fn topic(&self, id: &KafkaId) -> &str {
        &self.topics[id.topic as usize].0
    }

    /// Notes a record, or else that nothing is left before `offset`. `None` if that is not ours.
    pub fn read(
        &mut self,
        topic: &[u8],
        partition: i32,
        offset: i64,
        is_record: bool,
    ) -> Option<KafkaId> {
        let topic = self.index(topic)?;
        let claim = self.topics[topic].1.get_mut(partition as usize)?.as_mut();
        let claim = claim.filter(|claim| !claim.is_leaving)?;
        // Offsets go back when a log was truncated, or its topic was made anew.
        claim.prefix.take_if(|_| offset < claim.next_offset);
        let prefix = claim.prefix.get_or_insert_with(|| {
            self.readings = self.readings.wrapping_add(1);
            claim.reading = self.readings;
            AckedPrefix::new(offset)
        });
        claim.next_offset = offset + i64::from(is_record);
        match is_record {
            true => prefix.emitted(offset, claim.next_offset),
            false => prefix.skip_to(offset),
        }
        let Claim { number, reading, .. } = *claim;
        if mem::replace(&mut claim.has_caught_up, !is_record) == is_record {
            self.news.push((number, if is_record { Supply::Behind } else { Supply::CaughtUp }));
        }
        Some(KafkaId { topic: topic as u32, partition, offset, number, reading })
    }

    /// Returns whether a hand-over was waiting for just this ack.
    pub fn ack(&mut self, id: KafkaId) -> bool {
        match &mut self.topics[id.topic as usize].1[id.partition as usize] {
            Some(Claim { prefix: Some(prefix), reading, is_leaving, .. })
                if *reading == id.reading =>
            {
                prefix.ack(id.offset);
                *is_leaving && prefix.pending() == 0
            }
            _ => false,
        }
    }

    fn index(&self, topic: &[u8]) -> Option<usize> {
        self.topics.iter().position(|(name, _)| name.as_bytes() == topic)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ack_from_an_earlier_reading_moves_nothing() {
        let lose_and_regain = |claims: &mut Claims| claims.add("t", 0);
        let truncate = |_: &mut Claims| ();
        for interruption in [lose_and_regain, truncate] {
            let mut claims = Claims::default();
            claims.add("t", 0);
            let first = claims.read(b"t", 0, 7, true).unwrap();
            interruption(&mut claims);
            let second = claims.read(b"t", 0, 7, true).unwrap();
            claims.ack(first);
            assert_eq!(claims.get("t", 0).unwrap().position(), Some(7));
            claims.ack(second);
            assert_eq!(claims.get("t", 0).unwrap().position(), Some(8));
        }
    }

    #[test]
    fn records_left_to_the_next_owner_are_not_committed() {
        let mut claims = Claims::default();
        claims.add("t", 2);
        let id = claims.read(b"t", 2, 0, true).unwrap();
        claims.get("t", 2).unwrap().is_leaving = true;
        assert!(claims.read(b"t", 2, 1, true).is_none());
        assert!(claims.read(b"t", 2, 2, false).is_none());
        assert!(claims.ack(id));
        assert_eq!(claims.get("t", 2).unwrap().position(), Some(1));
    }
}
