//! Watches an endless source: a spout that names its next time, closures, ticks and dead letters.
//!
//! `cargo run --release --example sensors -- --for 3`

use std::time::Duration;

use squall::prelude::*;

#[derive(Tuple)]
struct Reading {
    sensor: u64,
    celsius: f64,
}

/// Reads one of four thermometers every millisecond. Now and then one gives nonsense.
#[derive(Default)]
struct Thermometers {
    taken: u64,
}

impl Spout for Thermometers {
    type Out = Reading;
    type Id = u64;

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        self.taken += 1;
        let swing = (self.taken as f64 / 500.0).sin();
        let celsius = if self.taken % 1000 == 100 { f64::NAN } else { 20.0 + 5.0 * swing };
        out.emit(self.taken, Reading { sensor: self.taken % 4, celsius });
        Ok(Next::At(out.now() + Duration::from_millis(1)))
    }
}

/// Emits the highest temperature since the last tick.
#[derive(Default)]
struct Peak(Option<f64>);

impl Bolt for Peak {
    type In = f64;
    type Out = f64;

    fn execute(&mut self, celsius: Input<f64>, _: &mut Output<f64>) -> Result {
        ensure!(celsius.is_finite(), "{celsius} is not a temperature");
        self.0 = Some(celsius.max(self.0.unwrap_or(f64::MIN)));
        Ok(())
    }

    fn tick(&mut self, out: &mut Output<f64>) -> Result {
        if let Some(peak) = self.0.take() {
            out.emit(peak);
        }
        Ok(())
    }
}

fn main() -> ExitCode {
    squall::main(|()| {
        let mut topology = Topology::new("sensors");
        // Seeing a reading twice does not change a maximum.
        topology.replays_are_harmless();

        let readings = topology.spout("thermometers", Thermometers::default);
        let indoors = readings
            .filter("indoors", |reading| reading.sensor != 3)
            .map("celsius", |reading| reading.celsius);
        let peaks = topology.bolt("peak", Peak::default).global(&indoors);
        peaks.tick_every(Duration::from_millis(500)).sink("show", |peak| {
            println!("peak {peak:.1}");
            Ok(())
        });
        readings.dead_letters().sink("broken", |letter| {
            println!("gave up on {}: {}", letter.text, letter.error);
            Ok(())
        });
        Ok(topology)
    })
}
