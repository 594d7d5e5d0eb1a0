// SPDX-License-Identifier: GPL-2.0
//! The same as cxx.cpp, in Rust.
#![no_std]

pub mod keys {
    #[inline(never)]
    pub fn seal(value: i64) -> i64 {
        value.wrapping_mul(31).wrapping_add(7)
    }

    #[inline(always)]
    fn wrap(value: i64) -> i64 {
        seal(value) ^ 0x55
    }

    #[inline(never)]
    pub fn store(value: i64) -> i64 {
        wrap(value) >> 1
    }
}

#[no_mangle]
pub extern "C" fn enclave_main(ecall: i64) -> i64 {
    keys::store(ecall).wrapping_add(1)
}
