//! Learns from deliveries how long each depot's take, and predicts that for new orders: a model for
//! each key, kept in checkpoints, and two inputs. The data is made up here.
//!
//! `cargo run --release --example online_model`

use std::mem;

use squall::prelude::*;

/// A model predicts nothing before it has seen so many deliveries.
const WARM_UP: u64 = 2000;
const LEARNING_RATE: f64 = 0.2;

#[derive(Clone, Tuple)]
struct Order {
    depot: u64,
    km: f64,
    parcels: f64,
}

/// A linear regression, fitted by normalised gradient descent.
#[derive(Clone, Default, Tuple)]
struct Model {
    weights: [f64; 3],
    seen: u64,
    waiting: Vec<Order>,
}

impl Order {
    fn features(&self) -> [f64; 3] {
        [1.0, self.km / 10.0, self.parcels]
    }
}

impl Model {
    fn predict(&self, order: &Order) -> f64 {
        self.weights.iter().zip(order.features()).map(|(weight, x)| weight * x).sum()
    }

    fn learn(&mut self, order: &Order, minutes: f64) {
        let length: f64 = order.features().iter().map(|x| x * x).sum();
        let step = LEARNING_RATE * (minutes - self.predict(order)) / length;
        self.weights.iter_mut().zip(order.features()).for_each(|(weight, x)| *weight += step * x);
        self.seen += 1;
    }

    fn answer(&mut self, out: &mut Output<(Order, f64)>) {
        for order in mem::take(&mut self.waiting) {
            out.emit((&order, self.predict(&order)));
        }
    }
}

#[derive(Default)]
struct Predict(KeyedState<u64, Model>);

impl Bolt for Predict {
    type In = Order;
    type Out = (Order, f64);
    const STATEFUL: bool = true;

    fn state(&mut self, state: &mut State) -> Result {
        state.keyed("models", &mut self.0)
    }

    fn execute(&mut self, order: Input<Order>, out: &mut Output<Self::Out>) -> Result {
        let model = self.0.of(order.depot);
        model.waiting.push(order.owned());
        if model.seen >= WARM_UP {
            model.answer(out);
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Output<Self::Out>) -> Result<Finish> {
        self.0.drain().for_each(|(_, mut model)| model.answer(out));
        Ok(Finish::Done)
    }
}

impl Predict {
    fn learn(&mut self, delivery: Input<(Order, f64)>, out: &mut Output<(Order, f64)>) -> Result {
        let (order, minutes) = delivery.owned();
        let model = self.0.of(order.depot);
        model.learn(&order, minutes);
        if model.seen == WARM_UP {
            model.answer(out);
        }
        Ok(())
    }
}

fn order(n: u64) -> Order {
    Order { depot: n % 3, km: (1 + n * 7 % 23) as f64, parcels: (1 + n % 4) as f64 }
}

/// What the models have to find: 10 minutes, 2 to 4 for a kilometre, 5 for a parcel, and noise.
fn delivery(n: u64) -> (Order, f64) {
    let (order, noise) = (order(n), (n % 5) as f64 / 4.0 - 0.5);
    let minutes = 10.0 + (2 + order.depot) as f64 * order.km + 5.0 * order.parcels + noise;
    (order, minutes)
}

fn main() -> ExitCode {
    squall::main(|()| {
        let mut topology = Topology::new("online_model");
        let deliveries = topology.spout("deliveries", || IterSpout::new((0..30_000).map(delivery)));
        let orders = topology.spout("orders", || IterSpout::new((0..12).map(order)));
        topology
            .bolt("predict", Predict::default)
            .tasks(2)
            .fields(&orders, |order, key| key.of(order.depot))
            .on(Predict::learn)
            .fields(&deliveries, |(order, _), key| key.of(order.depot))
            .sink("print", |(OrderRef { depot, km, parcels }, minutes)| {
                println!("depot {depot}, {km} km, {parcels} parcels: {minutes:.1} minutes");
                Ok(())
            });
        Ok(topology)
    })
}
