//! Lists the web UI's files, for `web/assets.rs` to embed.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=ui");
    let mut entries = String::new();
    for file in fs::read_dir("ui")? {
        let name = file?.file_name().to_string_lossy().into_owned();
        // An editor's hidden files are no part of it.
        if !name.starts_with('.') {
            let path = format!(r#"concat!(env!("CARGO_MANIFEST_DIR"), "/ui/", {name:?})"#);
            entries += &format!("({name:?}, include_bytes!({path})),");
        }
    }
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    fs::write(folder.join("ui.rs"), format!("&[{entries}]"))
}
