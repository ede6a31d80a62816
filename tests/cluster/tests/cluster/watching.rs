//! The web UI and `squall top`, on the job `shop`. The browser's checks are in `browser.py`.

use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::path::Path;

use nix::pty::{Winsize, openpty};
use nix::sys::termios::tcgetattr;
use squall_drills::{Rig, Signal, binary, eventually, signal};

#[test]
fn the_web_ui_works_in_a_browser() {
    let rig = Rig::on_loopback(2, "");
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let output = rig
        .command(0, package.join("../../target/venv/bin/python"))
        .arg(package.join("tests/cluster/browser.py"))
        .args([binary("squall"), binary("shop")])
        .env("XDG_STATE_HOME", rig.path("state"))
        .output()
        .expect("`tests/install` makes target/venv");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn top_names_the_hot_task_and_gives_the_terminal_back() {
    let rig = Rig::on_loopback(1, "");
    assert_eq!(rig.squall(&["top"]), "No topologies running.\n");
    rig.refused(&["top", "shop"], "squall list");
    rig.squall(&["submit", binary("shop").to_str().unwrap(), "--", "--remark", "\x1b[31mred"]);

    // Into a pipe, it prints once.
    let report = eventually("the skew and an error are reported", || {
        let report = rig.squall(&["top", "shop"]);
        (report.contains("Keys are skewed") && report.contains("ago:")).then_some(report)
    });
    let (_, tasks) = report.split_once("The tasks of `score`, busiest first:\n").expect(&report);
    let rows: Vec<_> = tasks.lines().skip(1).filter_map(|row| row.split(' ').next()).collect();
    assert!(rows.len() == 4 && report.contains(&format!("`score` (task {})", rows[0])), "{report}");
    assert!(report.contains(r"\u{1b}[31mred") && !report.contains('\x1b'), "{report}");
    assert!(rig.squall(&["top"]).contains("\nshop: "));

    let size = Winsize { ws_row: 30, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 };
    let terminal = openpty(&size, None).unwrap();
    let end = || terminal.slave.try_clone().unwrap();
    let modes = tcgetattr(end()).unwrap();
    let start = || {
        let mut command = rig.command(0, binary("squall"));
        command.args(["top", "shop"]).stdin(end()).stdout(end()).spawn().unwrap()
    };
    let master = File::from(terminal.master);
    let mut screen = BufReader::new(&master).bytes();
    let mut read_past = |part: &str| {
        let mut shown = Vec::new();
        while !shown.ends_with(part.as_bytes()) {
            shown.push(screen.next().unwrap().unwrap());
        }
    };
    let mut top = start();
    read_past("shop ACTIVE");
    assert_ne!(tcgetattr(&master).unwrap().local_flags, modes.local_flags);
    signal(top.id(), Signal::TERM);
    assert!(top.wait().unwrap().success());
    read_past("\x1b[?1049l");
    assert_eq!(tcgetattr(&master).unwrap().local_flags, modes.local_flags);

    let mut top = start();
    read_past("shop ACTIVE");
    rig.squall(&["deactivate", "shop"]);
    read_past("shop INACTIVE");
    rig.squall(&["kill", "shop", "-w", "0"]);
    read_past("error: ");
    (&master).write_all(b"q").unwrap();
    read_past("\x1b[?1049l");
    assert!(top.wait().unwrap().success());
    assert_eq!(tcgetattr(&master).unwrap().local_flags, modes.local_flags);
}
