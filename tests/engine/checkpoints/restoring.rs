//! State that has changed, is damaged or does not fit its job.

use super::*;

/// A bolt whose `state` is a function.
struct Keeper<F>(F);

impl<F: FnMut(&mut State) -> Result + Send + 'static> Bolt for Keeper<F> {
    type In = u64;
    type Out = ();

    fn state(&mut self, state: &mut State) -> Result {
        self.0(state)
    }

    fn execute(&mut self, _: Input<u64>, _: &mut Output<()>) -> Result {
        Ok(())
    }
}

fn run_keeper(
    store: &Arc<MemoryStore>,
    (name, tasks): (&str, usize),
    state: impl FnMut(&mut State) -> Result + Clone + Send + Sync + 'static,
) -> Result<Metrics> {
    let mut topology = topology();
    let numbers = topology.spout("numbers", || Counter { next: 0, end: 0 });
    let keeper = topology.bolt(name, move || Keeper(state.clone()));
    keeper.tasks(tasks).set(keys::STATEFUL, true).shuffle(&numbers);
    start_with(topology, store.clone())?.stop()
}

#[derive(Clone, Default, Tuple)]
struct Total {
    sum: u64,
    note: Option<String>,
}

#[test]
fn state_that_has_changed_or_would_be_left_behind_is_an_error_until_it_is_migrated() -> Result {
    let job = Job::default();
    job.run_up_to(5000, 2)?;
    let refusal =
        |place, state: fn(&mut State) -> Result| message(run_keeper(&job.store, place, state));
    let sum = ("sum", 2);
    for (found, complaint) in [
        (
            refusal(sum, |it| it.keyed("sums", &mut KeyedState::<u64, Total>::new())),
            "`sums`: it was saved as u64, and is now {sum: u64, note: Option<String>}",
        ),
        (
            refusal(sum, |it| it.keyed("sums", &mut KeyedState::<String, u64>::new())),
            "it was saved with keys of u64, and now has keys of String",
        ),
        (refusal(sum, |_| Ok(())), "the state `sums` is no longer kept"),
        (refusal(("total", 2), |_| Ok(())), "it has state of `sum`, which is no component"),
    ] {
        assert_has(&found, complaint);
    }

    let (restored, log) = Log::pair();
    run_keeper(&job.store, ("sum", 3), move |state| {
        let mut totals = KeyedState::<u64, Total>::new();
        state.migrate("sums", |sum: u64| Total { sum, note: None });
        state.keyed("sums", &mut totals)?;
        totals.iter().for_each(|(key, total)| log.push((key, total.sum)));
        Ok(())
    })?;
    assert_eq!(Sums::from_iter(restored.take()), sums_of(0..5000));
    Ok(())
}

#[test]
fn a_tasks_own_value_comes_back_and_must_be_spread_for_another_task_count() -> Result {
    let (store, (restored, log)) = (Arc::default(), Log::pair());
    let own = move |state: &mut State| {
        let mut value = if state.is_restoring() { 0 } else { 10 + state.task().index() };
        state.value("own", &mut value)?;
        state.is_restoring().then(|| log.push((state.task().index(), value)));
        Ok(())
    };
    run_keeper(&store, ("keeper", 2), own.clone())?;
    run_keeper(&store, ("keeper", 2), own.clone())?;
    assert_eq!(sorted(restored.take()), [(0, 0), (0, 10), (1, 0), (1, 11)]);
    let complaint = "has a value for each of 2 tasks, and now there are 3";
    assert_has(&message(run_keeper(&store, ("keeper", 3), own)), complaint);

    let (divided, log) = Log::pair();
    run_keeper(&store, ("keeper", 3), move |state| {
        state.spread("own", &mut 0_usize, |all| {
            log.push(all);
            Ok(0)
        })
    })?;
    assert_eq!(divided.take(), [[10, 11]; 3]);
    Ok(())
}

#[test]
fn a_damaged_or_missing_object_is_an_error_and_no_empty_start() -> Result {
    struct Damaging(Arc<MemoryStore>, bool);

    impl CheckpointStore for Damaging {
        fn put(&self, name: &str, bytes: Vec<u8>) -> Result {
            self.0.put(name, bytes)
        }

        fn get(&self, name: &str) -> Result<Vec<u8>> {
            let bytes = self.0.get(if self.1 { name } else { "another" })?;
            Ok(bytes[..bytes.len() - 24].into())
        }

        fn commit(&self, _: Checkpoint) -> Result {
            bail!("there should be nothing to commit")
        }

        fn latest(&self) -> Result<Option<Vec<u8>>> {
            self.0.latest()
        }
    }

    let job = Job::default();
    job.run_up_to(5000, 2)?;
    for (is_there, complaint) in [(true, " is damaged"), (false, ": there is no such object")] {
        let mut topology = topology();
        let numbers = topology.spout("numbers", || Counter { next: 0, end: 0 });
        job.sum(&mut topology, &numbers);
        let error =
            message(start_with(topology, Arc::new(Damaging(job.store.clone(), is_there)))?.wait());
        assert!(
            error.starts_with("`sum`: cannot restore checkpoint") && error.ends_with(complaint),
            "{error}"
        );
    }
    Ok(())
}

#[test]
fn state_that_is_undeclared_or_not_grouped_by_its_key_is_refused() -> Result {
    let mut undeclared = topology();
    let numbers = all_numbers(&mut undeclared);
    undeclared
        .bolt("keeper", || Keeper(|it: &mut State| it.value("own", &mut 0_u8)))
        .shuffle(&numbers);
    assert_has(&error_of(undeclared), "it has to declare `const STATEFUL: bool = true`");

    let (job, mut shuffled) = (Job::default(), topology());
    let numbers = shuffled.spout("numbers", || Counter { next: 0, end: 100 });
    job.sum(&mut shuffled, &numbers).shuffle(&numbers);
    assert_has(&message(job.start(shuffled)?.wait()), "group the bolt's input by the state's key");
    Ok(())
}

#[test]
fn keyed_state_that_moves_to_another_name_is_saved_under_that() -> Result {
    let (store, (restored, log)) = (Arc::new(MemoryStore::default()), Log::pair());
    let mut maps = [KeyedState::<u64, u64>::new(), KeyedState::new()];
    maps[0].insert(1, 1);
    let mut topology = topology();
    let numbers = topology.spout("numbers", || Counter { next: 0, end: 0 });
    let swapping = move |state: &mut State| {
        if state.checkpoint() == 2 {
            maps.swap(0, 1);
        }
        state.keyed("a", &mut maps[0]).and_then(|()| state.keyed("b", &mut maps[1]))
    };
    topology.set(keys::CHECKPOINT_INTERVAL, 5).set(keys::STATEFUL, true);
    topology.bolt("keeper", move || Keeper(swapping.clone())).shuffle(&numbers);
    let worker = start_with(topology, store.clone())?;
    wait_until(|| worker.metrics().checkpoint().is_some_and(|it| it.id >= 2));
    worker.stop()?;

    run_keeper(&store, ("keeper", 1), move |state| {
        for name in ["a", "b"] {
            let mut map = KeyedState::<u64, u64>::new();
            state.keyed(name, &mut map)?;
            state.is_restoring().then(|| log.push(map.len()));
        }
        Ok(())
    })?;
    assert_eq!(restored.take(), [0, 1]);
    Ok(())
}
