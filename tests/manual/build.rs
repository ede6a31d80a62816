//! Makes a documented module of each page that has Rust, so that none can be forgotten. The pages are
//! linked into this folder, since a packaged crate holds nothing from outside it.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=README.md\ncargo::rerun-if-changed=docs");
    let pages = fs::read_dir("docs")?.map(|entry| Ok(entry?.path()));
    let mut modules = String::new();
    for page in pages.chain([io::Result::Ok("README.md".into())]) {
        let page = page?.canonicalize()?;
        if String::from_utf8_lossy(&fs::read(&page)?).contains("```rust") {
            let name = page.file_name().unwrap().to_string_lossy().replace(['-', '.'], "_");
            modules +=
                &format!("#[doc = include_str!({page:?})] mod {} {{}}\n", name.to_lowercase());
        }
    }
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap()).join("pages.rs"), modules)
}
