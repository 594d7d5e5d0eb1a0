// SPDX-License-Identifier: GPL-2.0
//! Short functions of many kinds, since a short one can start with anything.
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

macro_rules! numbers {
    ($($module:ident: $type:ty),*) => {$(
        pub mod $module {
            #[inline(never)] pub fn add(a: $type, b: $type) -> $type { a + b }
            #[inline(never)] pub fn multiply(a: $type, b: $type) -> $type { a * b }
            #[inline(never)] pub fn divide(a: $type, b: $type) -> $type { a / b }
            #[inline(never)] pub fn least(a: $type, b: $type) -> $type { a.min(b) }
            #[inline(never)] pub fn equal(a: $type, b: $type) -> bool { a == b }
            #[inline(never)] pub fn to_float(a: $type) -> f64 { a as f64 }
            #[inline(never)] pub fn to_integer(a: $type) -> i32 { a as i32 }
            #[inline(never)] pub fn index(from: &[$type], at: usize) -> $type { from[at] }
            #[inline(never)] pub fn sum(from: &[$type]) -> $type { from.iter().sum() }
        }
    )*};
}

numbers!(byte: u8, short: i16, int: i32, long: u64, wide: i128, single: f32, double: f64);

#[inline(never)]
pub fn count(counter: &AtomicU64) -> u64 {
    counter.fetch_add(1, Ordering::SeqCst)
}

#[inline(never)]
pub fn dispatch(function: &dyn Fn(u32) -> u32, argument: Option<u32>) -> u32 {
    function(argument.unwrap_or(7))
}

#[inline(never)]
pub fn tally(text: &str) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for word in text.split_whitespace() {
        *counts.entry(format!("<{word}>")).or_default() += 1;
    }
    counts
}
