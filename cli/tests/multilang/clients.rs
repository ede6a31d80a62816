//! Our own modules for Python and Node.

use squall::{Values, keys};

use crate::kit::*;

#[test]
fn a_basic_bolt_may_print_fails_by_raising_and_emits_totals_at_the_end() {
    let scripts = [
        python(
            "
            class It(storm.BasicBolt):
                total = 0
                def process(self, tup):
                    print('stray')
                    os.write(1, b'stray')
                    if tup.values == [5]:
                        raise ValueError('not five')
                    self.total += tup.values[0]
                def finish(self):
                    storm.emit([self.total])",
        ),
        node(
            "class It extends storm.BasicBolt {
                total = 0;
                async process(tup) {
                    console.log('stray');
                    await new Promise(setImmediate);
                    if (tup.values[0] === 5) throw new Error('not five');
                    this.total += tup.values[0];
                }
                finish() { this.emit({tuple: [this.total]}); }
            }",
        ),
    ];
    for script in scripts {
        let Outcome { results, letters, metrics } = through(script, numbers(100)).run();
        assert_eq!(results, [row("4945")]);
        assert!(letters.len() == 1 && letters[0].error.contains("not five"), "{letters:?}");
        assert_eq!(metrics.total().restarts, 0);
    }
}

#[test]
fn values_are_read_by_their_fields_names() {
    let scripts = [
        python("class It(storm.BasicBolt):\n def process(self, tup): storm.emit([tup[tup[0]]])"),
        node(
            "class It extends storm.BasicBolt {
                process(tup) { this.emit({tuple: [tup.get(tup.values[0])]}); }
            }",
        ),
    ];
    for script in scripts {
        let inputs = vec![row(r#""cents", 5"#), row(r#""euros", 6"#)];
        let Outcome { results, letters, .. } =
            through(script.reads(["name", "cents"]), inputs).run();
        assert_eq!(results, [row("5")]);
        assert!(letters[0].error.contains("there is no field `euros`; `in` emits"), "{letters:?}");
    }
}

#[test]
fn a_bolt_that_would_ack_everything_unseen_stops_the_run() {
    let bolt = |method: &str| python(&format!("class It(storm.BasicBolt):\n {method}"));
    for (script, cause) in [
        (bolt("def execute(self, tup): pass"), "It has no method `process`"),
        (bolt("def process(self, tup): yield [1]"), "can neither yield nor be async"),
        (bolt("async def process(self, tup): pass"), "can neither yield nor be async"),
        (node("class It extends storm.BasicBolt { execute() {} }"), "has no method `process`"),
    ] {
        let error = format!("{:#}", through(script, numbers(1)).topology.run().unwrap_err());
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn scripts_in_storms_style_get_task_ids() {
    let scripts = [
        python(
            "
            class It(storm.Bolt):
                def process(self, tup):
                    tasks = storm.emit(tup.values, anchors=[tup])
                    assert storm.readTaskIds() == tasks
                    storm.emit([tasks], None, [tup])
                    storm.ack(tup)",
        ),
        node(
            "function It() { storm.BasicBolt.call(this); }
            It.prototype = Object.create(storm.BasicBolt.prototype);
            It.prototype.process = function (tup, done) {
                this.emit({tuple: tup.values, anchorTupleId: tup.id}, (tasks) => {
                    this.emit({tuple: [tasks], anchorTupleId: tup.id}, () => done());
                });
            };",
        ),
    ];
    for script in scripts {
        let expected = [numbers(300), vec![row("[3]"); 300]].concat();
        assert_eq!(sorted(through(script, numbers(300)).results()), sorted(expected));
    }
}

#[test]
fn a_bolt_that_holds_tuples_is_told_to_drain() {
    let source = "
        class It(storm.Bolt):
            held = []
            def process(self, tup):
                self.held.append(tup)
            def drain(self):
                if self.held:
                    storm.emit([len(self.held)], anchors=self.held)
                while self.held:
                    storm.ack(self.held.pop())";
    assert_eq!(through(python(source), numbers(5000)).results(), [row("5000")]);
}

#[test]
fn without_acking_a_bolt_still_works_through_all_its_input() {
    let source = "
        class It(storm.BasicBolt):
            def process(self, tup):
                storm.emit(tup.values)";
    let run = through(python(source), numbers(20_000)).set(keys::ACKERS, 0);
    assert_eq!(run.results(), numbers(20_000));
}

#[test]
fn a_spout_ends_its_input_and_a_failed_tuple_is_replayed_by_it_or_for_it() {
    let in_python = "
        class It(storm.Spout):
            sent = 0
            def nextTuple(self):
                storm.emit([self.sent], id=self.sent)
                self.sent += 1
                if self.sent == 3000:
                    storm.endInput()";
    let python_fail = "
            def fail(self, id):
                storm.emit([id], id=id)";
    let in_node = "class It extends storm.Spout {
        sent = 0;
        nextTuple(done) {
            this.emit({tuple: [this.sent], id: this.sent++});
            if (this.sent === 3000) this.endInput();
            done();
        }
    }";
    let node_fail = "It.prototype.fail = function (id) { this.emit({tuple: [id], id}); };";
    let scripts = [
        python(in_python),
        python(&format!("{in_python}{python_fail}")),
        node(in_node),
        node(&format!("{in_node}{node_fail}")),
    ];
    for script in scripts {
        let (topology, results) = from_spout(script);
        let counters = topology.run().unwrap().of("script");
        assert_eq!(sorted(results.take()), sorted(numbers(3000)));
        assert_eq!((counters.acked, counters.failed), (3000, 1));
    }
}

#[test]
fn a_flood_from_one_call_waits_in_the_pipe_and_is_no_overlong_message() {
    let source = "
        class It(storm.Spout):
            def nextTuple(self):
                for number in range(30000):
                    storm.emit([number])
                storm.endInput()";
    let (mut topology, script) = (topology(), python(source));
    topology.set(keys::MAX_TUPLE_BYTES, 100).set(keys::CHANNEL_BYTES, 100);
    let spout = topology.spout("script", move || squall::ShellSpout::<Values>::new(&script));
    let results = squall::testing::collect(&spout, "results");
    assert_eq!(topology.run().unwrap().doubt(), None);
    assert_eq!(results.take(), numbers(30_000));
}

#[test]
fn scripts_keep_counters_gauges_and_histograms() {
    let scripts = [
        python(
            "
            class It(storm.BasicBolt):
                def process(self, tup):
                    storm.addToCounter('own')
                    storm.setGauge('own', 1.5)
                    storm.recordInHistogram('own', 2)",
        ),
        node(
            "class It extends storm.BasicBolt {
                async process(tup) {
                    this.addToCounter('own');
                    this.setGauge('own', 1.5);
                    this.recordInHistogram('own', 2);
                }
            }",
        ),
    ];
    for script in scripts {
        let metrics = through(script, numbers(3)).run().metrics;
        let squall::Readings { counters, gauges, histograms } = &metrics.tasks[1].readings;
        assert_eq!((counters["own"], gauges["own"], histograms["own"].count()), (3, 1.5, 3));
    }
}
