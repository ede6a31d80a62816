//! Prints the generated text, for engines that cannot link this crate.

use std::io::{self, Write};

use squall_bench_text::Text;

fn main() -> io::Result<()> {
    writeln!(io::stdout(), "{}", Text::load(None)?.lines().join("\n"))
}
