use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::null_mut;

#[cfg(loom)]
use loom::sync::atomic::{AtomicPtr, Ordering};
#[cfg(not(loom))]
use std::sync::atomic::{AtomicPtr, Ordering};

/// A lock-free queue from any number of threads to one. Letters link to each other, so posting
/// never allocates and is never refused.
///
/// ```text
/// newest -> third -> second -> first -> null
/// ```
///
/// The reader takes the whole chain at once and turns it around. As no letter is ever taken from a
/// shared chain singly, there is no ABA problem.
pub struct Inbox<T> {
    newest: AtomicPtr<Node<T>>,
    owns: PhantomData<Letter<T>>,
}

/// A boxed value that can be posted to an [`Inbox`] again and again.
pub struct Letter<T>(Box<Node<T>>);

/// What an [`Inbox`] held, oldest first.
pub struct Letters<T>(*mut Node<T>);

struct Node<T> {
    next: *mut Node<T>,
    value: T,
}

// SAFETY: `next` is followed only by the owner of the whole chain, so a node is as `Send` as `T`.
unsafe impl<T: Send> Send for Node<T> {}
// SAFETY: a shared inbox moves values between threads and never lends one.
unsafe impl<T: Send> Sync for Inbox<T> {}

impl<T> Inbox<T> {
    /// Adds a letter. Those from one thread are read in the order of their posting.
    pub fn post(&self, letter: Letter<T>) {
        let node = Box::into_raw(letter.0);
        let mut newest = self.newest.load(Ordering::Relaxed);
        loop {
            // SAFETY: the node is ours alone until the exchange below succeeds.
            unsafe { (*node).next = newest };
            match self.newest.compare_exchange(newest, node, Ordering::SeqCst, Ordering::Relaxed) {
                Ok(_) => return,
                Err(newer) => newest = newer,
            }
        }
    }

    /// Whether there is nothing to take. Another thread may change that at any moment.
    pub fn is_empty(&self) -> bool {
        // As strict as the posting, so that whoever announces a sleep and then looks misses none.
        self.newest.load(Ordering::SeqCst).is_null()
    }

    /// Takes everything posted so far.
    pub fn take(&self) -> Letters<T> {
        // A read is cheaper than the swap, and leaves the cache line with whoever posts.
        let mut rest = if self.is_empty() {
            null_mut()
        } else {
            self.newest.swap(null_mut(), Ordering::AcqRel)
        };
        let mut reversed = null_mut();
        while !rest.is_null() {
            // SAFETY: the swap made the chain ours, and each of its nodes is a live box.
            let older = unsafe { std::mem::replace(&mut (*rest).next, reversed) };
            (reversed, rest) = (rest, older);
        }
        Letters(reversed)
    }
}

impl<T> Default for Inbox<T> {
    fn default() -> Self {
        Self { newest: AtomicPtr::new(null_mut()), owns: PhantomData }
    }
}

impl<T> Drop for Inbox<T> {
    fn drop(&mut self) {
        self.take();
    }
}

impl<T> Iterator for Letters<T> {
    type Item = Letter<T>;

    fn next(&mut self) -> Option<Letter<T>> {
        // SAFETY: we own the chain, whose nodes came from `Box::into_raw`, and step past this one.
        let node = (!self.0.is_null()).then(|| unsafe { Box::from_raw(self.0) })?;
        self.0 = node.next;
        Some(Letter(node))
    }
}

impl<T> Drop for Letters<T> {
    fn drop(&mut self) {
        self.for_each(drop);
    }
}

impl<T> Letter<T> {
    /// Boxes `value`.
    pub fn new(value: T) -> Self {
        Self(Box::new(Node { next: null_mut(), value }))
    }
}

impl<T> Deref for Letter<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<T> DerefMut for Letter<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0.value
    }
}
