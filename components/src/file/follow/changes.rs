//! Hears from the kernel of files that grow and folders that change.

use std::time::Duration;

pub use platform::*;

#[cfg(target_os = "linux")]
mod platform {
    use std::collections::HashMap;
    use std::path::Path;

    use nix::sys::inotify::{AddWatchFlags as Flags, InitFlags, Inotify, WatchDescriptor};
    use squall_dataplane::Task;

    /// For what the kernel does not hear of, such as a write by another host.
    pub const LOOK_EVERY: super::Duration = super::Duration::from_secs(1);

    /// A user may have only so many watches. Without one, a change is seen at the next look.
    pub struct Changes {
        inotify: Option<Inotify>,
        logs: HashMap<WatchDescriptor, usize>,
    }

    impl Changes {
        pub fn new(task: &Task) -> Self {
            let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok();
            Self { inotify: inotify.filter(|it| task.watch(it).is_ok()), logs: HashMap::new() }
        }

        fn watch(&self, path: &Path, flags: Flags) -> Option<WatchDescriptor> {
            self.inotify.as_ref()?.add_watch(path, flags).ok()
        }

        pub fn watch_folder(&self, path: &Path) {
            self.watch(path, Flags::IN_CREATE | Flags::IN_MOVED_TO);
        }

        pub fn watch_log(&mut self, path: &Path, number: usize) {
            self.logs.extend(self.watch(path, Flags::IN_MODIFY).map(|watch| (watch, number)));
        }

        /// Calls `grown` with the number of each log that was written to. Returns whether anything
        /// else has changed.
        pub fn take(&mut self, mut grown: impl FnMut(usize)) -> bool {
            let mut has_changed = false;
            while let Some(Ok(events)) = self.inotify.as_ref().map(Inotify::read_events) {
                for event in events {
                    match (self.logs.get(&event.wd), event.name) {
                        _ if event.mask.contains(Flags::IN_IGNORED) => {
                            self.logs.remove(&event.wd);
                        }
                        (Some(&number), _) => grown(number),
                        (None, Some(name)) if name.as_encoded_bytes().starts_with(b".") => {}
                        (None, _) => has_changed = true,
                    }
                }
            }
            has_changed
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use std::path::Path;

    use squall_dataplane::Task;

    pub const LOOK_EVERY: super::Duration = super::Duration::from_millis(100);

    pub struct Changes;

    impl Changes {
        pub fn new(_: &Task) -> Self {
            Self
        }

        pub fn watch_folder(&self, _: &Path) {}

        pub fn watch_log(&mut self, _: &Path, _: usize) {}

        pub fn take(&mut self, _: impl FnMut(usize)) -> bool {
            false
        }
    }
}
