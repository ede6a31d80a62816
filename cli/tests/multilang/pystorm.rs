//! The real pystorm, in both formats.

use squall::{Serializer, keys};

use crate::kit::*;

#[test]
fn a_bolt_reads_named_fields_and_its_exception_fails_one_tuple() {
    let source = "
        class It(pystorm.Bolt):
            exit_on_exception = False
            def process(self, tup):
                self.log('at work')
                assert tup.values.number != 70, 'not seventy'
                self.emit([tup.values.number], need_task_ids=tup.values.number % 2 == 0)";
    for format in FORMATS {
        let outcome = through(pystorm(format, source).reads(["number"]), numbers(500)).run();
        let mut expected = numbers(500);
        expected.remove(70);
        assert_eq!(outcome.results, expected);
        let [letter] = &outcome.letters[..] else { panic!("{:?}", outcome.letters) };
        assert!(letter.error.contains("AssertionError: not seventy"), "{letter}");
        assert_eq!(outcome.metrics.total().restarts, 0);
    }
}

#[test]
fn batching_bolts_release_their_batches() {
    for (format, class) in FORMATS.into_iter().zip(["BatchingBolt", "TicklessBatchingBolt"]) {
        let source = format!(
            "
            class It(pystorm.{class}):
                secs_between_batches = 0.05
                def group_key(self, tup):
                    return tup.values[0] % 3
                def process_batch(self, key, tups):
                    self.emit([len(tups)])"
        );
        let run = through(pystorm(format, &source), numbers(1000)).set(keys::TICK, 0.05);
        let sizes = run.results().into_iter().map(|it| it.view().field(0).unwrap().to_string());
        assert_eq!(sizes.map(|it| it.parse::<u32>().unwrap()).sum::<u32>(), 1000, "{class}");
    }
}

#[test]
fn a_spout_gets_each_id_back_with_its_type() {
    let source = "
        class It(pystorm.Spout):
            ids = [7, '7', [1.5, {'a': None}], 2**63]
            sent = 0
            def next_tuple(self):
                if self.sent < 4:
                    self.emit([self.sent], tup_id=self.ids[self.sent], need_task_ids=True)
                    self.sent += 1
            def ack(self, id):
                self.emit(['ack ' + repr(id)])
            def fail(self, id):
                self.emit(['fail ' + repr(id)])";
    for format in FORMATS {
        let heard = [r#""ack '7'""#, r#""ack 7""#, r#""ack [1.5, {'a': None}]""#];
        let rest = [r#""fail 9223372036854775808""#, "0", "1", "2"];
        expect_of_spout(format, source, heard.into_iter().chain(rest).map(row).collect());
    }
}

#[test]
fn a_reliable_spout_replays_by_itself() {
    let source = "
        class It(pystorm.ReliableSpout):
            sent = 0
            def next_tuple(self):
                if self.sent < 200:
                    self.emit([self.sent], tup_id=str(self.sent))
                    self.sent += 1";
    FORMATS.into_iter().for_each(|format| expect_of_spout(format, source, numbers(200)));
}

fn expect_of_spout(format: Serializer, source: &str, expected: Vec<squall::Values>) {
    let ((topology, results), mut seen) = (from_spout(pystorm(format, source)), Vec::new());
    let worker = topology.start().unwrap();
    until("all have come", || {
        seen.extend(results.take());
        seen.len() >= expected.len()
    });
    let counters = worker.stop().unwrap().of("script");
    seen.extend(results.take());
    assert_eq!(sorted(seen), sorted(expected));
    assert_eq!((counters.failed, counters.restarts), (1, 0));
}
