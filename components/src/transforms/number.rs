//! One order for integers and floats.

use crate::Value;

/// A float's bits, turned to sort as it does, and then the integer, which may have more digits.
pub type Number = (i64, i128);

pub fn number(value: Value) -> Option<Number> {
    let (float, integer) = match value.number()? {
        Value::Int(integer) => (integer as f64, integer),
        Value::Float(float) => (float + 0.0, float as i128),
        _ => return None,
    };
    let bits = float.to_bits() as i64;
    Some((if bits < 0 { bits ^ i64::MAX } else { bits }, integer))
}
