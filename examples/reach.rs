//! A function that fans out and gathers: how many people could have seen a link?
//!
//! `cargo run --release --example reach --features ui -- --ui`, and then with the link that it prints:
//! `squall drpc --link LINK reach squall.example/launch`

use std::collections::HashSet;

use squall::drpc::{Call, Function, Gather, Return};
use squall::prelude::*;

type User = u32;

/// These two stand in for databases.
fn posters(link: &str) -> Result<&'static [User]> {
    ensure!(link.contains('/'), "{link:?} is not a link");
    Ok(match link {
        "squall.example/launch" => &[2, 3, 5],
        "squall.example/docs" => &[7],
        _ => &[],
    })
}

/// Users 1 to 3,000 follow those who divide their number.
fn followers(poster: User) -> impl Iterator<Item = User> {
    (poster..=3000).step_by(poster as usize)
}

/// Counts one task's share of the followers, each once.
#[derive(Default)]
struct Distinct(HashSet<User>);

impl Gather for Distinct {
    type Part = User;
    type Whole = u64;

    fn add(&mut self, follower: User) -> Result {
        self.0.insert(follower);
        Ok(())
    }

    fn finish(self) -> Result<u64> {
        Ok(self.0.len() as u64)
    }
}

#[derive(Default)]
struct Sum(u64);

impl Gather for Sum {
    type Part = u64;
    type Whole = u64;

    fn add(&mut self, count: u64) -> Result {
        self.0 += count;
        Ok(())
    }

    fn finish(self) -> Result<u64> {
        Ok(self.0)
    }
}

fn main() -> ExitCode {
    squall::main(|()| {
        let mut topology = Topology::new("reach");
        let mut reach = Function::<String>::new(&mut topology, "reach");

        let posters = reach.flat_map("posters", |(call, link), out: &mut Output<(Call, User)>| {
            posters(link)?.iter().for_each(|poster| out.emit((call, poster)));
            Ok(())
        });
        let followers =
            posters.flat_map("followers", |(call, poster), out: &mut Output<(Call, User)>| {
                followers(poster).for_each(|follower| out.emit((call, follower)));
                Ok(())
            });
        let followers = followers.tasks(3);

        let counts =
            reach.gather_by::<Distinct>(&mut topology, "distinct", &followers, |user, key| {
                key.of(user)
            });
        let total = reach.gather::<Sum>(&mut topology, "sum", &counts.tasks(4)).tasks(2);
        topology.bolt("return", Return::default).none(&total);
        Ok(topology)
    })
}
