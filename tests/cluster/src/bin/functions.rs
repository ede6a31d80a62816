//! Functions that misbehave on request.

use squall::drpc::{Call, Function, Gather, Return};
use squall::keys;
use squall::prelude::*;

#[derive(clap::Args)]
struct Args {
    /// Take checkpoints
    #[arg(long)]
    stateful: bool,
}

/// Does what the arguments say, or else returns them.
#[derive(Default)]
struct Act {
    count: u64,
    commits: u64,
    held: Vec<(Call, Held)>,
}

impl Bolt for Act {
    type In = (Call, String);
    type Out = (Call, String);

    fn state(&mut self, state: &mut State) -> Result {
        state.value("count", &mut self.count)
    }

    fn committed(&mut self) -> Result {
        self.commits += 1;
        Ok(())
    }

    fn execute(&mut self, input: Input<Self::In>, out: &mut Output<Self::Out>) -> Result {
        let (call, order) = *input;
        match order {
            "count" => {
                self.count += 1;
                out.emit((call, self.count.to_string()));
            }
            "commits" => out.emit((call, self.commits.to_string())),
            "held" => out.emit((call, self.held.len().to_string())),
            "hold" => self.held.push((call, input.hold(out))),
            "fail" => bail!("as ordered"),
            "forget" => {}
            _ => out.emit(input),
        }
        Ok(())
    }
}

/// Sends a call's numbers on as its parts. A 0 keeps it open until a call without numbers comes.
#[derive(Default)]
struct Scatter(Vec<Held>);

impl Bolt for Scatter {
    type In = (Call, Vec<u64>);
    type Out = (Call, u64);

    fn execute(&mut self, input: Input<Self::In>, out: &mut Output<Self::Out>) -> Result {
        let (call, numbers) = input.owned();
        if numbers.is_empty() {
            self.0.drain(..).for_each(Held::ack);
        } else if numbers.contains(&0) {
            self.0.push(input.hold(out));
        }
        numbers.iter().for_each(|number| out.emit((call, number)));
        Ok(())
    }
}

#[derive(Default)]
struct Sum(u64);

impl Gather for Sum {
    type Part = u64;
    type Whole = Vec<u64>;

    fn add(&mut self, number: u64) -> Result {
        assert!(number != 13, "bad luck");
        if number == 0 {
            println!("a call is being gathered");
        }
        self.0 += number;
        Ok(())
    }

    fn finish(self) -> Result<Vec<u64>> {
        Ok(vec![self.0])
    }
}

fn main() -> ExitCode {
    squall::main(|args: Args| {
        let mut topology = Topology::new("functions");
        let orders = Function::<String>::new(&mut topology, "act").spout(|it| it.tasks(2));
        let act = topology.bolt("actor", Act::default).set(keys::STATEFUL, args.stateful);
        let results = act.shuffle(&orders);
        topology.bolt("acted", Return::default).tasks(2).shuffle(&results);

        let mut sum = Function::<Vec<u64>>::new(&mut topology, "sum");
        let parts = topology.bolt("scatter", Scatter::default).shuffle(&sum);
        let sums = sum.gather::<Sum>(&mut topology, "gather", &parts);
        topology.bolt("summed", Return::default).shuffle(&sums);
        Ok(topology)
    })
}
