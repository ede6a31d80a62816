//! The functions at an address: from debug information, which knows what was inlined, or else from
//! the symbol table.

use std::ops::Range;

use addr2line::gimli::{Dwarf, EndianSlice, NativeEndian, SectionId};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::code::{Elf, Image};

type Debugging<'a> = addr2line::Context<EndianSlice<'a, NativeEndian>>;

pub struct Names<'a> {
    image: &'a Image,
    /// By address.
    symbols: Vec<(Range<u64>, &'a str)>,
    debugging: Option<Debugging<'a>>,
}

impl<'a> Names<'a> {
    pub fn of(image: &'a Image) -> Self {
        let elf = Elf::parse(&image.bytes).expect("it was parsed when it was added");
        let functions = elf.symbols().chain(elf.dynamic_symbols());
        let mut symbols: Vec<_> = functions
            .filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0)
            .filter_map(|it| Some((it.address()..it.address() + it.size(), it.name().ok()?)))
            .collect();
        // Of several names for one function, the last is found: `malloc`, and not `__libc_malloc`.
        symbols.sort_by_key(|(addresses, name)| (addresses.start, usize::MAX - name.len()));
        Self { image, symbols, debugging: debugging(&elf) }
    }

    pub fn knows_inlined_functions(&self) -> bool {
        self.debugging.is_some()
    }

    /// Outermost first.
    pub fn at(&self, address: u64) -> Vec<String> {
        let address = address.wrapping_sub(self.image.bias);
        let mut names = self.inlined_at(address).unwrap_or_default();
        // Line tables alone name a function without its module, and its symbol has that.
        if let Some(symbol) = self.symbol_at(address) {
            names.pop();
            names.push(addr2line::demangle_auto(symbol.into(), None).into());
        }
        if names.is_empty() {
            names.push(format!("[{}]", self.image.name));
        }
        names.reverse();
        names
    }

    fn symbol_at(&self, address: u64) -> Option<&str> {
        let after = self.symbols.partition_point(|(addresses, _)| addresses.start <= address);
        let (addresses, name) = self.symbols[..after].last()?;
        addresses.contains(&address).then(|| name.split(".llvm.").next())?
    }

    fn inlined_at(&self, address: u64) -> Option<Vec<String>> {
        let mut frames = self.debugging.as_ref()?.find_frames(address).skip_all_loads().ok()?;
        let mut names = Vec::new();
        while let Some(frame) = frames.next().ok()? {
            names.push(frame.function?.demangle().ok()?.into());
        }
        Some(names)
    }
}

fn debugging<'a>(elf: &Elf<'a>) -> Option<Debugging<'a>> {
    elf.section_by_name(SectionId::DebugInfo.name())?;
    let section = |id: SectionId| {
        let data = elf.section_by_name(id.name()).map_or(Ok(&[][..]), |section| section.data());
        data.map(|data| EndianSlice::new(data, NativeEndian))
    };
    Debugging::from_dwarf(Dwarf::load(section).ok()?).ok()
}
