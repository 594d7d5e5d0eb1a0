// SPDX-License-Identifier: GPL-2.0
mod mill {
    #[inline(always)]
    fn turn(sum: &mut u64, by: u64) {
        unsafe { std::ptr::write_volatile(sum, std::ptr::read_volatile(sum) ^ by) }
    }

    #[inline(never)]
    pub fn grind(turns: u64) {
        let mut sum = 0;
        for by in 0..turns {
            turn(&mut sum, by);
        }
    }
}

fn main() {
    mill::grind(200_000_000);
}
