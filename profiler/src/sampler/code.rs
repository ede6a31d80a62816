//! The executable and its libraries, and the unwinding of stacks by their `.eh_frame` tables.

use std::fs::{self, File};
use std::ops::{Deref, Range};
use std::os::unix::fs::FileExt;

use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{ExplicitModuleSectionInfo, Module};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection, ObjectSymbol};

/// Every Rust thread runs its closure under this function. What lies beyond tells nothing.
const THREAD_START: &str = "__rust_begin_short_backtrace";
const MOST_FRAMES: usize = 512;
const MOST_GUESSES: usize = 64;

pub type Elf<'a> = ElfFile64<'a>;

#[derive(Clone, Copy)]
pub struct Registers {
    pub pc: u64,
    pub sp: u64,
    pub bp: u64,
}

/// A file of code, as this process has it in memory.
pub struct Image {
    pub name: String,
    pub addresses: Range<u64>,
    /// An address in memory, less the same in the file's tables.
    pub bias: u64,
    pub bytes: Box<dyn Deref<Target = [u8]> + Send>,
}

#[derive(Default)]
pub struct Code {
    pub images: Vec<Image>,
    unwinder: UnwinderX86_64<Vec<u8>>,
    cache: CacheX86_64,
    thread_starts: Vec<Range<u64>>,
    /// Whether a thread was seen outside all images.
    is_outdated: bool,
}

impl Code {
    pub fn of_this_process() -> Self {
        let mut code = Self { is_outdated: true, ..Self::default() };
        code.add_new_libraries();
        code
    }

    pub fn add_new_libraries(&mut self) {
        if std::mem::take(&mut self.is_outdated) {
            let maps = fs::read("/proc/self/maps").unwrap_or_default();
            for line in String::from_utf8_lossy(&maps).lines() {
                self.add(line);
            }
        }
    }

    /// Takes a line of `/proc/self/maps`, if it is code that is new and can be read.
    fn add(&mut self, line: &str) -> Option<()> {
        let fields: Vec<_> = line.splitn(6, ' ').map(str::trim).collect();
        let [range, "r-xp", offset, _, _, path] = fields[..] else { return None };
        let number = |text| u64::from_str_radix(text, 16).ok();
        let addresses = range.split_once('-').and_then(|(a, b)| Some(number(a)?..number(b)?))?;
        if self.is_known(addresses.start) {
            return None;
        }
        let bytes = read_image(path, &addresses)?;
        let elf = Elf::parse(&bytes).ok()?;
        let text = elf.section_by_name(".text")?;
        let text_in_memory =
            (addresses.start + text.file_range()?.0).checked_sub(number(offset)?)?;
        let bias = text_in_memory.wrapping_sub(text.address());

        let section = |name| elf.section_by_name(name);
        let place = |name| section(name).map(|it| it.address()..it.address() + it.size());
        let data = |name| Some(section(name)?.data().ok()?.to_vec());
        let tables = ExplicitModuleSectionInfo {
            text_svma: place(".text"),
            got_svma: place(".got"),
            eh_frame_svma: place(".eh_frame"),
            eh_frame: data(".eh_frame"),
            eh_frame_hdr_svma: place(".eh_frame_hdr"),
            eh_frame_hdr: data(".eh_frame_hdr"),
            ..Default::default()
        };
        self.unwinder.add_module(Module::new(path.into(), addresses.clone(), bias, tables));
        let starts = elf.symbols().filter(|it| it.name().is_ok_and(|it| it.contains(THREAD_START)));
        let starts = starts.map(|symbol| (bias.wrapping_add(symbol.address()), symbol.size()));
        self.thread_starts.extend(starts.map(|(start, size)| start..start + size));

        let name = path.rsplit('/').next()?.trim_matches(['[', ']']).into();
        self.images.push(Image { name, addresses, bias, bytes });
        Some(())
    }

    fn is_known(&self, address: u64) -> bool {
        self.images.iter().any(|image| image.addresses.contains(&address))
    }

    /// The addresses of a stack's frames, innermost first, and whether they reach the thread's start.
    pub fn unwind(
        &mut self,
        Registers { pc, sp, bp }: Registers,
        word_at: &impl Fn(u64) -> Option<u64>,
    ) -> (Vec<u64>, bool) {
        self.is_outdated |= !self.is_known(pc);
        let (registers, mut read) = (UnwindRegsX86_64::new(pc, sp, bp), |at| word_at(at).ok_or(()));
        let mut frames = self.unwinder.iter_frames(pc, registers, &mut self.cache, &mut read);
        let mut stack = Vec::new();
        while let Ok(Some(frame)) = frames.next()
            && stack.len() < MOST_FRAMES
        {
            let address = frame.address_for_lookup();
            if self.thread_starts.iter().any(|start| start.contains(&address)) {
                return (stack, true);
            }
            stack.push(address);
        }
        (stack, false)
    }

    /// The kernel tells a sleeping thread's `pc` and `sp`, but not its frame pointer, which the
    /// standard library's frames need. That points just below a return address, so each such place
    /// is tried until one leads to the thread's start.
    pub fn unwind_sleeper(
        &mut self,
        pc: u64,
        sp: u64,
        word_at: &impl Fn(u64) -> Option<u64>,
    ) -> Vec<u64> {
        let (certain, is_whole) = self.unwind(Registers { pc, sp, bp: 0 }, word_at);
        if is_whole {
            return certain;
        }
        let places = (sp.next_multiple_of(16)..).step_by(16).take(512);
        let is_frame = |bp: &u64| word_at(bp + 8).is_some_and(|word| self.is_known(word));
        let guesses: Vec<_> = places.filter(is_frame).take(MOST_GUESSES).collect();
        let mut stacks = guesses.iter().map(|&bp| self.unwind(Registers { pc, sp, bp }, word_at));
        stacks.find(|(_, is_whole)| *is_whole).map_or(certain, |(stack, _)| stack)
    }
}

fn read_image(path: &str, addresses: &Range<u64>) -> Option<Box<dyn Deref<Target = [u8]> + Send>> {
    if path == "[vdso]" {
        let mut bytes = vec![0; (addresses.end - addresses.start) as usize];
        File::open("/proc/self/mem").ok()?.read_exact_at(&mut bytes, addresses.start).ok()?;
        return Some(Box::new(bytes));
    }
    // This name holds even after a new build has taken the executable's.
    let is_executable = std::env::current_exe().is_ok_and(|own| own.as_os_str() == path);
    let file = File::open(if is_executable { "/proc/self/exe" } else { path }).ok()?;
    // SAFETY: the process runs this file, and so depends already on nobody writing to it.
    Some(Box::new(unsafe { memmap2::Mmap::map(&file) }.ok()?))
}

/// Reads from a copy of the memory at `start`.
pub fn word_in(copy: &[u8], start: u64, address: u64) -> Option<u64> {
    let bytes = copy.get(address.checked_sub(start)? as usize..)?.first_chunk()?;
    Some(u64::from_ne_bytes(*bytes))
}
