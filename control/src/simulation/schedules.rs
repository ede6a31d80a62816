//! What must hold, whatever the seed.

use super::*;

fn for_seeds(count: u64, schedule: impl Fn(&mut World, &mut Rng) + std::panic::RefUnwindSafe) {
    for seed in 0..count {
        let outcome = std::panic::catch_unwind(|| {
            let rng = &mut Rng::with_seed(seed);
            schedule(&mut World::running(rng), rng);
        });
        assert!(outcome.is_ok(), "failed with seed {seed}");
    }
}

#[test]
fn faults_of_the_control_plane_move_and_restart_nothing() {
    for_seeds(1000, |world, rng| {
        let before = (world.starts, world.assignments_written);
        for _ in 0..5 {
            world.hurt_the_control_plane(rng);
            world.run(TICK * rng.u32(1..20));
        }
        world.run(Duration::from_secs(45));
        world.assert_settled(&["a", "b"]);
        assert_eq!((world.starts, world.assignments_written), before);
    });
}

#[test]
fn a_dead_or_frozen_worker_is_replaced_exactly_once() {
    for_seeds(500, |world, rng| {
        let before = (world.starts + 1, world.assignments_written);
        world.load_time = Duration::from_secs(rng.u64(..20));
        world.hurt_a_worker(rng);
        world.run(Duration::from_secs(40));
        world.assert_settled(&["a", "b"]);
        assert_eq!((world.starts, world.assignments_written), before);
    });
}

#[test]
fn any_mix_of_faults_and_commands_settles() {
    for_seeds(1500, |world, rng| {
        let mut b_killed = false;
        for _ in 0..12 {
            let events = [
                World::hurt_the_control_plane,
                World::hurt_a_worker,
                World::hurt_a_host,
                World::command,
            ];
            events[rng.usize(..events.len())](world, rng);
            b_killed |= commands::find(&world.tree, "b")
                .is_ok_and(|(_, b)| matches!(b.status, Status::Killed { .. }));
            world.run(TICK * rng.u32(1..12));
        }
        world.run(Duration::from_secs(75));
        world.assert_settled(if b_killed { &["a"] } else { &["a", "b"] });
    });
}

#[test]
fn a_worker_that_keeps_dying_moves_to_another_host() {
    let mut world = World::running(&mut Rng::with_seed(1));
    let before = world.tree.assignments["a-1"].clone();
    let host: usize = before.workers[0].node[1..].parse().unwrap();
    for _ in 0..patience().death_limit {
        world.hosts[host].processes.get_mut(&before.workers[0].id("a-1")).unwrap().frozen = true;
        world.run(Duration::from_secs(8));
    }
    world.assert_settled(&["a", "b"]);
    let after = &world.tree.assignments["a-1"];
    assert_ne!(after.workers[0].node, before.workers[0].node);
    assert_eq!(after.workers[1..], before.workers[1..]);
}

#[test]
fn a_new_leader_gives_fresh_grace_to_all_but_a_host_that_it_saw_go() {
    let mut world = World::running(&mut Rng::with_seed(1));
    let mut standby = nimbus::reconcile::Reconciler::new(patience());
    let later = Duration::from_secs(100);
    for now in [Duration::ZERO, later] {
        standby.stand_by(&world.tree, now);
    }
    assert!(standby.step(&world.tree, later, 0).is_empty());

    let lost = world.tree.assignments["a-1"].workers[0].node.clone();
    world.tree.supervisors.remove(&lost);
    let mut newcomer = nimbus::reconcile::Reconciler::new(patience());
    assert!(newcomer.step(&world.tree, later, 0).is_empty());
    assert!(standby.step(&world.tree, later, 0)[0].reason.contains("is silent"));
}

#[test]
fn a_topology_with_an_unreadable_node_is_left_alone() {
    let mut world = World::running(&mut Rng::with_seed(1));
    world.tree.assignments.remove("a-1");
    world.tree.unreadable.insert("/assignments/a-1".into());
    assert!(world.nimbus.unwrap().step(&world.tree, world.now, 0).is_empty());
}

/// Prints its times, for `--release -- --nocapture`.
#[test]
fn schedules_100_000_tasks_on_1000_supervisors() {
    for (topologies, workers) in [(4, 1000), (100, 40), (1000, 4)] {
        let mut world = World::default();
        world.tree.supervisors =
            (0..1000).map(|host| (format!("h{host}"), supervisor(host, 16))).collect();
        for number in 0..topologies {
            let shape = shape(workers, 100_000 / topologies);
            world.submit(Submission { shape, ..submission(&format!("t{number}"), 1, false) });
        }
        let began = std::time::Instant::now();
        let decisions = nimbus::reconcile::Reconciler::new(patience()).step(&world.tree, TICK, 0);
        println!("{topologies} topologies of {workers} workers: {:?}", began.elapsed());

        let mut tasks = BTreeMap::<_, usize>::new();
        for write in decisions.into_iter().flat_map(|decision| decision.writes) {
            let Write::Assignment(_, assignment) = write else { panic!("{write:?}") };
            assignment
                .workers
                .into_iter()
                .for_each(|worker| *tasks.entry(worker.node).or_default() += worker.tasks.len());
        }
        assert!(tasks.len() == 1000 && tasks.values().all(|&count| count == 100));
    }
}
