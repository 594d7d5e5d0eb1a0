// SPDX-License-Identifier: GPL-2.0

//! Calls each function a different number of times, which test_rust_names.py knows.

use std::hint::black_box;

trait Water {
    fn water(&self, litres: u32) -> u32;
}

mod beds {
    pub struct Rose(pub u32);
    pub struct Pot<T>(pub T);

    impl<T: Copy> Pot<T> {
        #[inline(never)]
        pub fn lift(&self) -> T {
            *std::hint::black_box(&self.0)
        }
    }
}

impl Water for beds::Rose {
    #[inline(never)]
    fn water(&self, litres: u32) -> u32 {
        black_box(self.0 + litres)
    }
}

#[inline(never)]
fn larger<T: PartialOrd>(a: T, b: T) -> T {
    black_box(if a > b { a } else { b })
}

#[inline(never)]
fn dig(rounds: u64) -> u64 {
    let (mut depth, mut round) = (0, 0);
    while round < rounds {
        depth = black_box(depth) + round;
        round += 1;
    }
    depth
}

fn main() {
    for i in 0..black_box(3) {
        black_box(beds::Rose(i).water(i));
    }
    for i in 0..black_box(5u32) {
        black_box((beds::Pot(i).lift(), beds::Pot(i as u8).lift()));
    }
    for i in 0..black_box(7u32) {
        black_box((larger(i, black_box(2)), larger(i as f64, black_box(2.0))));
    }
    let rounds = if std::env::args().len() > 1 { 300_000_000 } else { 1 };
    black_box(dig(black_box(rounds)));
}
