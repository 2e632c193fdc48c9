//! Decimal arithmetic.
//!
//! A number travels as an integer or a float wherever one holds it exactly, so that minijinja's own filters take it.
//! A float stands for the shortest decimal that reads back as it.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use minijinja::value::{DynObject, Object, ObjectRepr, ValueKind};
use rust_decimal::prelude::ToPrimitive;
use rust_decimal::{Decimal, RoundingStrategy};

use crate::model::{Kind, exact_float};

/// `operand` builds on this module.
type Operand = minijinja::Value;

/// The significant digits of a quotient that does not end, when it is stored. SQLite keeps no more.
const STORED_DIGITS: u32 = 15;
/// Those that count when it is compared or cut, so that `10 / 3 * 3` is 10.
const SURE_DIGITS: u32 = 24;

#[derive(Clone, Copy, Debug)]
pub struct Number {
    value: Decimal,
    precision: Precision,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Precision {
    Exact,
    /// A sum or product had more digits than a decimal holds.
    Overflowed,
    /// It stems from a division that does not end.
    Quotient,
}

/// Each operation gives None if the result is out of range, or the divisor is zero.
impl Number {
    pub(super) fn exact(value: Decimal) -> Self {
        Self { value, precision: Precision::Exact }
    }

    /// None for what is no number, and for a float that no decimal holds.
    pub(super) fn of(operand: &Operand) -> Option<Self> {
        match operand.kind() {
            ValueKind::Bool => Some(Self::exact(u8::from(operand.is_true()).into())),
            ValueKind::Number if operand.is_integer() => {
                Decimal::try_from_i128_with_scale(operand.clone().try_into().ok()?, 0).ok().map(Self::exact)
            }
            ValueKind::Number => {
                let float = f64::try_from(operand.clone()).ok()?;
                Decimal::from_str_exact(&compact_str::format_compact!("{float}")).ok().map(Self::exact)
            }
            _ => {
                operand.downcast_object_ref::<Self>().map(|number| Self { value: number.value.normalize(), ..*number })
            }
        }
    }

    pub(super) fn into_operand(self) -> Operand {
        let value = self.value.normalize();
        let plain = match self.precision {
            Precision::Exact if value.scale() == 0 => Some(value.mantissa().into()),
            Precision::Exact => exact_float(value).map(Operand::from),
            _ => None,
        };
        plain.unwrap_or_else(|| Operand::from_object(Self { value, ..self }))
    }

    pub(super) fn sure_value(self) -> Decimal {
        if self.precision == Precision::Exact { self.value } else { significant(self.value, SURE_DIGITS) }
    }

    pub(super) fn add(self, other: Self) -> Option<Self> {
        let sum = self.value.checked_add(other.value)?;
        let is_exact = sum.is_zero() || sum.scale() >= self.value.scale().max(other.value.scale());
        Some(self.combined(other, sum, if is_exact { Precision::Exact } else { Precision::Overflowed }))
    }

    pub(super) fn subtract(self, other: Self) -> Option<Self> {
        self.add(Self { value: -other.value, ..other })
    }

    pub(super) fn multiply(self, other: Self) -> Option<Self> {
        let product = self.value.checked_mul(other.value)?;
        let has_zero = self.value.is_zero() || other.value.is_zero();
        let is_exact = has_zero || product.scale() == self.value.scale() + other.value.scale();
        Some(self.combined(other, product, if is_exact { Precision::Exact } else { Precision::Overflowed }))
    }

    pub(super) fn divide(self, other: Self) -> Option<Self> {
        let quotient = self.value.checked_div(other.value)?.normalize();
        let back = Self::exact(quotient).multiply(Self::exact(other.value));
        let ends = back.is_some_and(|back| back.precision == Precision::Exact && back.value == self.value);
        Some(self.combined(other, quotient, if ends { Precision::Exact } else { Precision::Quotient }))
    }

    /// It has the sign of the divisor, as in Python.
    pub(super) fn remainder(self, other: Self) -> Option<Self> {
        let divisor = other.sure_value();
        let rest = self.sure_value().checked_rem(divisor)?;
        let differs_in_sign = !rest.is_zero() && rest.is_sign_negative() != divisor.is_sign_negative();
        Some(self.combined(other, if differs_in_sign { rest.checked_add(divisor)? } else { rest }, Precision::Exact))
    }

    pub(super) fn floor_divide(self, other: Self) -> Option<Self> {
        let quotient = self.subtract(self.remainder(other)?)?.divide(other)?;
        Some(Self::exact(quotient.value.round()))
    }

    /// Also None for an exponent that is not whole.
    pub(super) fn power(self, exponent: Self) -> Option<Self> {
        let times = exponent.value.to_i8().filter(|_| exponent.value.is_integer())?;
        let one = Self::exact(Decimal::ONE);
        let product = (0..times.unsigned_abs()).try_fold(one, |product, _| product.multiply(self))?;
        if times < 0 { one.divide(product) } else { Some(product) }
    }

    pub(super) fn abs(self) -> Self {
        Self { value: self.value.abs(), ..self }
    }

    /// Negative places round to tens, hundreds and so on.
    pub(super) fn round(self, places: i32, strategy: RoundingStrategy) -> Option<Self> {
        let Ok(places) = u32::try_from(places) else {
            let step = Decimal::try_from_i128_with_scale(10_i128.checked_pow(places.unsigned_abs())?, 0).ok()?;
            let steps = self.sure_value().checked_div(step)?.round_dp_with_strategy(0, strategy);
            return steps.checked_mul(step).map(Self::exact);
        };
        let sure = self.sure_value();
        let keeps_unsure_digits =
            self.precision != Precision::Exact && places >= SURE_DIGITS.saturating_sub(whole_digits(sure));
        Some(if keeps_unsure_digits { self } else { Self::exact(sure.round_dp_with_strategy(places, strategy)) })
    }

    pub(super) fn stored_text(self, kind: Kind) -> Result<String, String> {
        match self.precision {
            _ if kind == Kind::Float => Ok(self.value.to_string()),
            Precision::Overflowed => {
                Err("its result has more digits than can be kept exactly, so it needs `round`".into())
            }
            _ => Ok(self.to_string()),
        }
    }

    fn combined(self, other: Self, value: Decimal, precision: Precision) -> Self {
        Self { value, precision: precision.max(self.precision).max(other.precision) }
    }

    /// A quotient that is inexact, as the result of a float's operation is.
    pub(super) fn approximate(float: f64) -> Option<Self> {
        let number = Self::of(&float.into())?;
        Some(Self { precision: Precision::Quotient, value: significant(number.value, STORED_DIGITS) })
    }
}

fn whole_digits(value: Decimal) -> u32 {
    value.trunc().mantissa().unsigned_abs().checked_ilog10().map_or(0, |power| power + 1)
}

/// It never rounds before the second decimal place.
fn significant(value: Decimal, digits: u32) -> Decimal {
    let digits = digits.max(whole_digits(value) + 2);
    value.round_sf_with_strategy(digits, RoundingStrategy::MidpointAwayFromZero).unwrap_or(value).normalize()
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.precision {
            Precision::Quotient => significant(self.value, STORED_DIGITS).fmt(f),
            _ => self.value.fmt(f),
        }
    }
}

impl Object for Number {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn is_true(self: &Arc<Self>) -> bool {
        !self.value.is_zero()
    }

    fn custom_cmp(self: &Arc<Self>, other: &DynObject) -> Option<Ordering> {
        other.downcast_ref::<Self>().map(|other| self.sure_value().cmp(&other.sure_value()))
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&**self, f)
    }
}

/// A whole float is written without a decimal point.
pub(super) fn from_float(float: f64) -> Operand {
    if float.fract() == 0.0 && float.abs() < 1e15 { (float as i64).into() } else { float.into() }
}

/// The nearest float, of any number.
pub(super) fn to_float(operand: &Operand) -> Option<f64> {
    match operand.downcast_object_ref::<Number>() {
        Some(number) => number.value.to_string().parse().ok(),
        None => f64::try_from(operand.clone()).ok(),
    }
}

/// For minijinja's own operations: every number in it as an integer or a float, as far as one holds it.
pub(super) fn plain(operand: &Operand) -> Operand {
    if let Some(number) = operand.downcast_object_ref::<Number>() {
        let written = Decimal::from_str_exact(&number.to_string()).unwrap_or(number.value);
        return Number::exact(written).into_operand();
    }
    let items = || operand.try_iter().into_iter().flatten();
    match operand.kind() {
        ValueKind::Seq => items().map(|item| plain(&item)).collect::<Vec<_>>().into(),
        ValueKind::Map if !operand.is_kwargs() => {
            Operand::from_pairs(items().map(|key| (key.clone(), plain(&operand.get_item(&key).unwrap_or_default()))))
        }
        _ => operand.clone(),
    }
}

pub fn to_json(operand: &Operand) -> Result<String, serde_json::Error> {
    match operand.downcast_object_ref::<Number>() {
        Some(number) => Ok(number.to_string()),
        None => serde_json::to_string(&plain(operand)),
    }
}
