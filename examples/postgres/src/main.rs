//! Saves orders in PostgreSQL, from lines such as `{"id": 1, "customer": "acme", "cents": 500}`.
//!
//! `DATABASE_URL=postgres://localhost/shop cargo run --release -p squall-example-postgres -- FILE`

use std::path::PathBuf;
use std::sync::Arc;

use deadpool_postgres::tokio_postgres::NoTls;
use deadpool_postgres::{Manager, Pool};
use squall::prelude::*;
use squall::{AsyncBolt, PerWorker};

const CONNECTIONS: usize = 16;

#[derive(clap::Args)]
struct Args {
    /// The orders, or - for standard input
    file: PathBuf,
    /// The database
    #[arg(long, env = "DATABASE_URL", hide_env_values = true)]
    database: String,
}

#[derive(Tuple, serde::Deserialize)]
struct Order {
    id: i64,
    customer: String,
    cents: i64,
}

async fn connect(url: String) -> Result<Pool> {
    let pool = Pool::builder(Manager::new(url.parse()?, NoTls)).max_size(CONNECTIONS).build()?;
    // The lock keeps workers that start together from racing to create the table.
    let create = "SELECT pg_advisory_xact_lock(hashtext('orders'));
        CREATE TABLE IF NOT EXISTS orders (id bigint PRIMARY KEY, customer text, cents bigint)";
    pool.get().await?.batch_execute(create).await?;
    Ok(pool)
}

/// A replayed order finds its row already there, so it is saved once however often it comes.
async fn save(pool: Arc<Pool>, order: Order) -> Result {
    let client = pool.get().await?;
    let insert = "INSERT INTO orders VALUES ($1, $2, $3) ON CONFLICT (id) DO NOTHING";
    let insert = client.prepare_cached(insert).await?;
    client.execute(&insert, &[&order.id, &order.customer, &order.cents]).await?;
    Ok(())
}

fn main() -> ExitCode {
    squall::main(|Args { file, database }| {
        let pool = PerWorker::new(move || connect(database.clone()));

        let mut topology = Topology::new("orders-to-postgres");
        topology.replays_are_harmless();
        let lines = topology.spout("lines", move || FileSpout::new(&file));
        let orders = lines.flat_map("parse", |line, out: &mut Output<Order>| {
            if !line.trim().is_empty() {
                out.emit(serde_json::from_str::<Order>(line)?);
            }
            Ok(())
        });
        let bolt = move || AsyncBolt::sharing(&pool, save).concurrency(CONNECTIONS);
        topology.bolt("save", bolt).tasks(2).shuffle(&orders);
        Ok(topology)
    })
}
