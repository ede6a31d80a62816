//! The whole terminal, for as long as `squall top` runs.

use std::io::{Read, stdin};

use anyhow::Result;
use console::{Term, truncate_str};
use nix::sys::termios::{LocalFlags, SetArg, Termios, tcgetattr, tcsetattr};

use crate::output::{print, printable};

const OWN_SCREEN: &str = "\x1b[?1049h";
const FORMER_SCREEN: &str = "\x1b[?1049l";

/// Dropping it gives the terminal back as it was.
pub struct Screen {
    /// Absent if standard input is no terminal.
    former_modes: Option<Termios>,
}

impl Screen {
    pub fn take() -> Result<Self> {
        let screen = Self { former_modes: tcgetattr(stdin()).ok() };
        if let Some(mut modes) = screen.former_modes.clone() {
            modes.local_flags -= LocalFlags::ICANON | LocalFlags::ECHO | LocalFlags::ISIG;
            tcsetattr(stdin(), SetArg::TCSANOW, &modes)?;
        }
        print(OWN_SCREEN).map(|()| screen)
    }

    pub fn draw(&self, text: &str) -> Result<()> {
        print(screenful(text, Term::stdout().size()))
    }

    /// Waits for `q`, Escape or Ctrl-C.
    pub async fn quit_key(&self) {
        if self.former_modes.is_none() {
            return std::future::pending().await;
        }
        let (pressed, quit) = tokio::sync::oneshot::channel();
        // Not one of the runtime's threads, which it would wait for as it ends.
        std::thread::spawn(move || {
            let mut keys = [0; 16];
            while let Ok(count @ 1..) = stdin().read(&mut keys) {
                // An arrow key's code only starts with Escape.
                if matches!(keys[..count], [.., b'q' | 0x1b | 0x03]) {
                    break;
                }
            }
            pressed.send(())
        });
        let _ = quit.await;
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // The terminal may be gone.
        let _ = self.former_modes.as_ref().map(|modes| tcsetattr(stdin(), SetArg::TCSANOW, modes));
        let _ = print(FORMER_SCREEN);
    }
}

/// Draws over the last screenful, without a clearing that would flicker.
fn screenful(text: &str, (rows, columns): (u16, u16)) -> String {
    let (text, width) = (printable(text).replace('\t', " "), usize::from(columns).max(2) - 1);
    let lines = text.lines().flat_map(|line| fitted(line, width));
    let lines = lines.take(usize::from(rows).saturating_sub(1));
    let body: String = lines.map(|line| line + "\x1b[K\r\n").collect();
    format!("\x1b[H{body}\x1b[J\x1b[{rows};1H\x1b[2mq quits\x1b[0m")
}

/// A table's row, which has gaps, is cut. A sentence goes on in the next line.
fn fitted(line: &str, width: usize) -> Vec<String> {
    let mut lines = vec![String::new()];
    for word in line.split_inclusive(' ') {
        let last = lines.last_mut().expect("there is a first line");
        match line.contains("  ") || last.chars().count() + word.chars().count() <= width {
            true => *last += word,
            false => lines.push(word.into()),
        }
    }
    lines.iter().map(|line| truncate_str(line, width, "…").into()).collect()
}

#[cfg(test)]
mod tests {
    use super::fitted;

    #[test]
    fn sentences_are_wrapped_and_rows_are_cut() {
        assert_eq!(fitted("one two three", 9), ["one two ", "three"]);
        assert_eq!(fitted("one  two  three", 9), ["one  two…"]);
    }
}
