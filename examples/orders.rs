//! Joins orders with their payments: structs as tuples, two inputs, held tuples and a side stream.
//!
//! `cargo run --release --example orders`

use std::collections::HashMap;

use squall::prelude::*;

#[derive(Tuple)]
struct Order {
    id: u64,
    customer: String,
    cents: u64,
}

#[derive(Tuple)]
struct Payment {
    order: u64,
    cents: u64,
}

#[derive(Tuple)]
struct Receipt {
    order: u64,
    customer: String,
}

const UNDERPAID: Side<(u64, u64)> = Side::new("underpaid");

/// Holds whichever half comes first. It stays unacked, so a crash here loses neither half.
#[derive(Default)]
struct Match {
    orders: HashMap<u64, (Order, Held)>,
    payments: HashMap<u64, (Payment, Held)>,
}

impl Bolt for Match {
    type In = Order;
    type Out = Receipt;

    fn execute(&mut self, order: Input<Order>, out: &mut Output<Receipt>) -> Result {
        self.orders.insert(order.id, (order.owned(), order.hold(out)));
        self.settle(order.id, out);
        Ok(())
    }
}

impl Match {
    fn pay(&mut self, payment: Input<Payment>, out: &mut Output<Receipt>) -> Result {
        self.payments.insert(payment.order, (payment.owned(), payment.hold(out)));
        self.settle(payment.order, out);
        Ok(())
    }

    fn settle(&mut self, id: u64, out: &mut Output<Receipt>) {
        if self.orders.contains_key(&id)
            && let Some((payment, paid)) = self.payments.remove(&id)
            && let Some((order, ordered)) = self.orders.remove(&id)
        {
            if payment.cents >= order.cents {
                let receipt = ReceiptRef { order: id, customer: &order.customer };
                out.anchored_to([&ordered, &paid]).emit(receipt);
            } else {
                let owed = order.cents - payment.cents;
                out.side(UNDERPAID).anchored_to([&ordered, &paid]).emit((id, owed));
            }
            out.ack(ordered);
            out.ack(paid);
        }
    }
}

fn main() -> ExitCode {
    squall::main(|()| {
        let order = |id| Order { id, customer: format!("customer-{}", id % 3), cents: 500 };
        let payment = |order| Payment { order, cents: if order % 4 == 0 { 450 } else { 500 } };

        let mut topology = Topology::new("orders");
        let orders = topology.spout("orders", move || IterSpout::new((1..=10).map(order)));
        let payments =
            topology.spout("payments", move || IterSpout::new((1..=10).rev().map(payment)));
        let receipts = topology
            .bolt("match", Match::default)
            .tasks(2)
            .fields(&orders, |order, key| key.of(order.id))
            .on(Match::pay)
            .fields(&payments, |payment, key| key.of(payment.order));

        receipts.sink("thank", |receipt| {
            println!("order {} of {} is paid", receipt.order, receipt.customer);
            Ok(())
        });
        receipts.side(UNDERPAID).sink("remind", |(order, owed)| {
            println!("order {order} is {owed} cents short");
            Ok(())
        });
        Ok(topology)
    })
}
