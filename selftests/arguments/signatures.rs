// SPDX-License-Identifier: GPL-2.0
//! Rust's own calling convention, and C's.
#![no_std]

use core::hint::black_box;

#[repr(C)]
pub struct Point {
    x: i32,
    y: i32,
}

#[inline(never)]
pub fn probed_scalars(tiny: i8, wide: u64, yes: bool, real: f64) -> i64 {
    black_box((tiny, wide, yes, real));
    tiny as i64 - 1
}

#[inline(never)]
pub fn probed_str(text: &str, after: i32) -> &str {
    black_box(after);
    text
}

#[inline(never)]
pub fn probed_slice(items: &[u16], after: u8) -> u8 {
    black_box(items);
    after
}

#[inline(never)]
pub fn probed_struct(point: Point, after: i32) -> i32 {
    point.x + point.y + after
}

#[no_mangle]
pub extern "C" fn exercise() {
    black_box(probed_scalars(black_box(-5), black_box(u64::MAX), black_box(true), black_box(1.5)));
    black_box(probed_str(black_box("größe"), black_box(-2)));
    black_box(probed_slice(black_box(&[1, 2, 3]), black_box(4)));
    black_box(probed_struct(black_box(Point { x: 3, y: -4 }), black_box(5)));
}
