//! The tuple type. A tuple of one text is just its bytes, as fast as a `String`. Any other starts
//! with a byte that UTF-8 never has, and its values follow, packed.

use std::cell::RefCell;
use std::fmt::{self, Debug, Display};
use std::mem;

use squall_dataplane::{Arena, Element, Emit, KeyPart, Result, Tuple, anyhow, ensure};

use super::Value;
use super::nested::Nested;
use super::packed::{self, Packed};

const PACKED: u8 = 0xff;

/// A tuple of dynamic values, whose names are its stream's [`Fields`](crate::Fields).
///
/// A `&str`, an array or a slice of [`Value`]s is emitted as one without allocating. So is a
/// `Values` that is kept, cleared and filled again.
///
/// ```
/// use squall_components::{Value, Values};
///
/// let mut tuple = Values::from([Value::from("ada"), 36.into()]);
/// tuple.push_json(br#"{"admin": true}"#)?;
/// assert_eq!(tuple.view().get(1), Some(Value::Int(36)));
/// assert_eq!(tuple.to_string(), r#"["ada", 36, {"admin": true}]"#);
/// # Ok::<(), squall_dataplane::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Values {
    /// Always fit for `Packed`.
    bytes: Vec<u8>,
}

impl Values {
    /// A tuple of no values.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads the values.
    #[inline]
    pub fn view(&self) -> ValuesRef<'_> {
        // SAFETY: only `packed`'s functions write to these bytes.
        ValuesRef::packed(unsafe { Packed::new(&self.bytes) })
    }

    /// Removes all values and keeps their memory.
    pub fn clear(&mut self) {
        self.bytes.clear();
    }

    /// Appends a value.
    #[inline]
    pub fn push<'a>(&mut self, value: impl Into<Value<'a>>) {
        packed::write(value.into(), &mut self.bytes);
    }

    /// Appends a list of what `fill` pushes.
    pub fn push_list<R>(&mut self, fill: impl FnOnce(&mut Self) -> R) -> R {
        self.nest(packed::LIST, fill)
    }

    /// Appends a map of what `fill` pushes: a key, its value, the next key, and so on.
    pub fn push_map<R>(&mut self, fill: impl FnOnce(&mut Self) -> R) -> R {
        self.nest(packed::MAP, fill)
    }

    /// `fill` could clear or replace what it is given, so the items get a buffer of their own.
    fn nest<R>(&mut self, tag: u8, fill: impl FnOnce(&mut Self) -> R) -> R {
        Self::with_spare(|items| {
            let result = fill(items);
            let start = self.open(tag);
            self.bytes.extend_from_slice(&items.bytes);
            self.close(start);
            result
        })
    }

    /// Lends an empty tuple, whose memory is used again and again.
    pub(super) fn with_spare<R>(work: impl FnOnce(&mut Self) -> R) -> R {
        thread_local!(static SPARES: RefCell<Vec<Values>> = const { RefCell::new(Vec::new()) });
        let mut spare = SPARES.with_borrow_mut(Vec::pop).unwrap_or_default();
        spare.clear();
        let result = work(&mut spare);
        SPARES.with_borrow_mut(|spares| spares.push(spare));
        result
    }

    /// Starts a list or a map. Until `close` gets what this returns, values may only be pushed.
    pub(super) fn open(&mut self, tag: u8) -> usize {
        packed::open(tag, &mut self.bytes)
    }

    pub(super) fn close(&mut self, start: usize) {
        packed::close(start, &mut self.bytes);
    }
}

impl<'a, V: Into<Value<'a>>> Extend<V> for Values {
    fn extend<I: IntoIterator<Item = V>>(&mut self, values: I) {
        values.into_iter().for_each(|value| self.push(value));
    }
}

impl<'a, V: Into<Value<'a>>> FromIterator<V> for Values {
    fn from_iter<I: IntoIterator<Item = V>>(values: I) -> Self {
        let mut tuple = Self::new();
        tuple.extend(values);
        tuple
    }
}

impl<'a, V: Into<Value<'a>>, const N: usize> From<[V; N]> for Values {
    fn from(values: [V; N]) -> Self {
        Self::from_iter(values)
    }
}

/// The view of a [`Values`], or of a list in one. Values are found by going through those before.
#[derive(Clone, Copy)]
pub struct ValuesRef<'a>(Form<'a>);

#[derive(Clone, Copy)]
enum Form<'a> {
    Text(&'a str),
    Slice(&'a [Value<'a>]),
    Packed(Packed<'a>),
}

impl<'a> Iterator for Form<'a> {
    type Item = Value<'a>;

    #[inline]
    fn next(&mut self) -> Option<Value<'a>> {
        match self {
            &mut Self::Text(text) => {
                *self = Self::Slice(&[]);
                Some(Value::Text(text))
            }
            Self::Slice(values) => values.split_off_first().copied(),
            Self::Packed(values) => values.next(),
        }
    }
}

impl<'a> ValuesRef<'a> {
    #[inline]
    pub(super) fn packed(values: Packed<'a>) -> Self {
        Self(Form::Packed(values))
    }

    /// The values, in order.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Value<'a>> + Clone {
        self.0
    }

    /// How many values it has.
    pub fn len(self) -> usize {
        self.iter().count()
    }

    /// Whether it has no values.
    pub fn is_empty(self) -> bool {
        self.get(0).is_none()
    }

    /// The value at `index`, if there is one.
    #[inline(always)]
    pub fn get(self, index: usize) -> Option<Value<'a>> {
        match self.0 {
            Form::Text(text) => (index == 0).then_some(Value::Text(text)),
            Form::Slice(values) => values.get(index).copied(),
            Form::Packed(mut values) => values.nth(index),
        }
    }

    /// The value at `index`, if there is one and it is text. This is the quickest way to a text.
    #[inline(always)]
    pub fn text(self, index: usize) -> Option<&'a str> {
        match self.0 {
            Form::Text(text) if index == 0 => Some(text),
            _ => self.get(index)?.as_str(),
        }
    }

    /// The value at `index`, or an error that shows the tuple.
    #[inline(always)]
    pub fn field(self, index: usize) -> Result<Value<'a>> {
        self.get(index).ok_or_else(move || anyhow!("{self} has no field number {}", index + 1))
    }

    /// Whatever its form, so that equal keys have equal bytes.
    #[inline(always)]
    fn only_text(self) -> Option<&'a str> {
        match self.0 {
            Form::Text(text) | Form::Slice(&[Value::Text(text)]) => Some(text),
            Form::Slice(_) => None,
            Form::Packed(values) => values.only_text(),
        }
    }

    /// Hands `write` the tuple's bytes, piece by piece.
    #[inline]
    pub(super) fn write_pieces<E>(
        self,
        mut write: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        match self.only_text() {
            Some(text) => write(text.as_bytes()),
            None => Values::with_spare(|spare| {
                self.pack(&mut spare.bytes);
                write(&[PACKED]).and_then(|()| write(&spare.bytes))
            }),
        }
    }

    pub(super) fn pack(self, bytes: &mut Vec<u8>) {
        match self.0 {
            Form::Packed(values) => bytes.extend_from_slice(values.bytes()),
            values => values.for_each(|value| packed::write(value, bytes)),
        }
    }
}

impl<'a> From<&'a [Value<'a>]> for ValuesRef<'a> {
    #[inline]
    fn from(values: &'a [Value<'a>]) -> Self {
        Self(Form::Slice(values))
    }
}

impl<'a, const N: usize> From<&'a [Value<'a>; N]> for ValuesRef<'a> {
    fn from(values: &'a [Value<'a>; N]) -> Self {
        Self(Form::Slice(values))
    }
}

impl Element for Values {}

impl Tuple for Values {
    type Ref<'a> = ValuesRef<'a>;
    type Archived = <Vec<u8> as Tuple>::Archived;
    type Wire<'a> = Nested<'a>;

    fn type_text() -> String {
        "Values".into()
    }

    fn owned(view: ValuesRef) -> Self {
        let mut bytes = Vec::new();
        view.pack(&mut bytes);
        Self { bytes }
    }

    fn wire(view: Self::Ref<'_>) -> Self::Wire<'_> {
        Nested(view)
    }

    #[inline]
    fn view(archived: &Self::Archived) -> ValuesRef<'_> {
        assert!(is_valid(archived), "a tuple's values are damaged");
        // SAFETY: checked on the line above.
        unsafe { Self::read(archived) }
    }

    #[inline(always)]
    fn write(view: ValuesRef, bytes: &mut Vec<u8>, arena: &mut Arena) {
        if let Some(text) = view.only_text() {
            return String::write(text, bytes, arena);
        }
        bytes.push(PACKED);
        view.pack(bytes);
    }

    #[inline(always)]
    fn bare<'a>(view: Self::Ref<'a>) -> Option<&'a [u8]> {
        view.only_text().map(str::as_bytes)
    }

    #[inline]
    unsafe fn read(bytes: &[u8]) -> ValuesRef<'_> {
        // SAFETY: the caller vouches that these came from `write` or passed `check`.
        unsafe {
            match bytes {
                [PACKED, values @ ..] => ValuesRef::packed(Packed::new(values)),
                text => ValuesRef(Form::Text(str::from_utf8_unchecked(text))),
            }
        }
    }

    fn check(data: &[u8], mut ends: impl Iterator<Item = usize>) -> Result {
        let (all_text, mut start) = (simdutf8::basic::from_utf8(data), 0);
        let is_whole = |end| match (all_text, &data[mem::replace(&mut start, end)..end]) {
            (Ok(text), _) => text.is_char_boundary(end),
            (_, tuple) => is_valid(tuple),
        };
        ensure!(ends.all(is_whole), "a tuple's values are damaged");
        Ok(())
    }
}

#[inline]
fn is_valid(tuple: &[u8]) -> bool {
    match tuple {
        [PACKED, values @ ..] => packed::is_valid(values),
        text => text.is_ascii() || str::from_utf8(text).is_ok(),
    }
}

macro_rules! emit {
    ($([$($params:tt)*] $source:ty => |$this:ident| $form:expr;)*) => {$(
        impl<$($params)*> Emit<Values> for $source {
            #[inline]
            fn as_view(&self) -> ValuesRef<'_> {
                let $this = self;
                ValuesRef($form)
            }
        }
    )*};
}

emit! {
    [] Values => |tuple| tuple.view().0;
    [] ValuesRef<'_> => |view| view.0;
    [] str => |text| Form::Text(text);
    [] String => |text| Form::Text(text);
    [] [Value<'_>] => |values| Form::Slice(values);
    [] Vec<Value<'_>> => |values| Form::Slice(values);
    [const N: usize] [Value<'_>; N] => |values| Form::Slice(values);
}

/// The same key as a Rust tuple of the values.
impl KeyPart for ValuesRef<'_> {
    #[inline]
    fn chain(&self, hash: u64) -> u64 {
        match self.0 {
            Form::Text(text) => text.chain(hash),
            values => values.fold(hash, |hash, value| value.chain(hash)),
        }
    }
}

impl PartialEq for ValuesRef<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl PartialEq for Values {
    fn eq(&self, other: &Self) -> bool {
        self.view() == other.view()
    }
}

macro_rules! show {
    ($($shown:ident for $source:ty),*) => {$(
        impl $shown for $source {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.debug_list().entries(Emit::<Values>::as_view(self).iter()).finish()
            }
        }
    )*};
}

show!(Debug for Values, Display for Values, Debug for ValuesRef<'_>, Display for ValuesRef<'_>);
