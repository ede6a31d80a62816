//! What the operating system tells of the machine and of a process. Only Linux tells all of it.

use std::fmt::{self, Display};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Where a result was measured.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    /// The processor's model, or else its architecture.
    pub cpu: String,
    /// The cores that the machine has.
    pub cores: usize,
    /// Its memory.
    pub memory_mb: Option<u64>,
    /// The kernel, with its release.
    pub kernel: String,
}

impl Machine {
    pub(super) fn this() -> Self {
        let kernel = nix::sys::utsname::uname()
            .map(|it| format!("{} {}", it.sysname().display(), it.release().display()));
        let cores = nix::unistd::sysconf(nix::unistd::SysconfVar::_NPROCESSORS_ONLN);
        Self {
            cpu: entry("/proc/cpuinfo", "model name").unwrap_or(std::env::consts::ARCH.into()),
            cores: cores.ok().flatten().unwrap_or(1) as usize,
            memory_mb: megabytes("/proc/meminfo", "MemTotal").map(|it| it as u64),
            kernel: kernel.unwrap_or_default(),
        }
    }
}

impl Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, {} cores, {}", self.cpu, self.cores, self.kernel)
    }
}

#[cfg(target_os = "linux")]
pub fn cpu_time(process: u32) -> Option<Duration> {
    let clock = nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(process as i32));
    clock.and_then(|clock| clock.now()).ok().map(Duration::from)
}

#[cfg(not(target_os = "linux"))]
pub fn cpu_time(_: u32) -> Option<Duration> {
    None
}

pub fn peak_memory_mb(process: u32) -> Option<f64> {
    megabytes(&format!("/proc/{process}/status"), "VmHWM")
}

fn megabytes(file: &str, key: &str) -> Option<f64> {
    Some(entry(file, key)?.strip_suffix(" kB")?.parse::<f64>().ok()? / 1024.0)
}

fn entry(file: &str, key: &str) -> Option<String> {
    let text = std::fs::read_to_string(file).ok()?;
    let mut entries = text.lines().filter_map(|line| line.split_once(':'));
    entries.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim().into())
}
