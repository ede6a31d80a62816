//! Adds up time by stack. Stacks are kept as addresses, and given their names in bulk.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::time::Duration;

use squall_dataplane::{Plan, TaskId};

use super::code::Code;
use super::names::Names;
use crate::Profile;

pub const WAITING: &str = "[waiting]";

/// Many stacks of addresses have the same names, so naming them keeps a long profile small.
const MOST_UNNAMED: usize = 50_000;

/// Frames that are in most stacks and tell nothing.
const GLUE: &[&str] = &[
    "core::ops::function::",
    "core::panic::unwind_safe::",
    "std::panic::catch_unwind",
    "std::panicking::catch_unwind",
    "__rust_try",
    "squall_dataplane::activity::",
    "squall_dataplane::executor::Executor",
    "squall_dataplane::task::runner::",
    "squall_dataplane::topology::closures::",
    "alloc::boxed::Box<F,A> as core::ops::function::",
];
/// A task's stack starts here, whichever thread it is on.
const TASK_START: &str = "squall_dataplane::activity::on_behalf_of";

const NO_INLINED_FUNCTIONS: &str = "The executable has no debug information, so an inlined \
    function counts as its caller. Set debug = \"limited\" under [profile.release].";

/// What some time is credited to.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Account {
    pub owner: Owner,
    /// Innermost first.
    pub stack: Vec<u64>,
    /// Frames that follow the stack's.
    pub remarks: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Owner {
    Task(TaskId),
    /// A thread that runs no tasks, by its name.
    Thread(String),
    Other(&'static str),
}

impl Owner {
    /// An account without a stack.
    pub fn with(self, remarks: &[&str]) -> Account {
        Account {
            owner: self,
            stack: Vec::new(),
            remarks: remarks.iter().map(|&it| it.into()).collect(),
        }
    }
}

pub struct Ledger {
    /// By task id, less one.
    components: Vec<String>,
    unnamed: HashMap<Account, Duration>,
    profile: Profile,
}

impl Ledger {
    pub fn new(plan: &Plan) -> Self {
        let components = plan.description().components.into_iter().flat_map(|component| {
            let role = if component.is_spout { "spout" } else { "bolt" };
            vec![format!("{role} {}", component.name); component.tasks]
        });
        Self {
            components: components.collect(),
            unnamed: HashMap::new(),
            profile: Profile::default(),
        }
    }

    pub fn credit(&mut self, account: Account, time: Duration) {
        if !time.is_zero() {
            *self.unnamed.entry(account).or_default() += time;
        }
    }

    pub fn name_if_large(&mut self, code: &Code) {
        if self.unnamed.len() > MOST_UNNAMED {
            self.name(code);
        }
    }

    pub fn into_profile(mut self, code: &Code, duration: Duration) -> Profile {
        self.name(code);
        self.profile.duration = duration;
        self.profile
    }

    fn name(&mut self, code: &Code) {
        let images: Vec<_> = code.images.iter().map(|image| (image, OnceCell::new())).collect();
        let names_for = |address| {
            let (image, names) = images.iter().find(|(it, _)| it.addresses.contains(&address))?;
            Some(names.get_or_init(|| Names::of(image)))
        };
        let mut known = HashMap::new();
        for &address in self.unnamed.keys().flat_map(|account| &account.stack) {
            let look_up =
                || names_for(address).map_or(vec!["[unknown]".into()], |it| it.at(address));
            known.entry(address).or_insert_with(look_up);
        }
        let executable = names_for(Self::name as *const () as u64);
        if !executable.is_some_and(Names::knows_inlined_functions) {
            self.profile.notes.insert(NO_INLINED_FUNCTIONS.into());
        }

        for (Account { owner, stack, remarks }, time) in self.unnamed.drain() {
            let owner = match &owner {
                Owner::Task(task) => {
                    vec![self.components.get(usize::from(*task) - 1).map_or("[unknown]", |it| it)]
                }
                Owner::Thread(name) => vec!["[other threads]", name],
                Owner::Other(name) => vec![*name],
            };
            let calls: Vec<_> = stack.iter().rev().flat_map(|address| &known[address]).collect();
            let own = calls.rsplit(|name| name.starts_with(TASK_START)).next().unwrap_or_default();
            let telling = own.iter().copied().filter(|name| !is_glue(name));
            let frames = telling.chain(&remarks).map(String::as_str);
            self.profile.add(owner.into_iter().chain(frames), time);
        }
    }
}

fn is_glue(name: &str) -> bool {
    GLUE.iter().any(|glue| name.trim_start_matches('<').starts_with(glue))
}
