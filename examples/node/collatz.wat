;; SPDX-License-Identifier: GPL-2.0
(module
  (global $calls (export "calls") (mut i32) (i32.const 0))

  ;; The number that follows n in its Collatz sequence.
  (func $collatz (param $n i32) (result i32)
    (global.set $calls (i32.add (global.get $calls) (i32.const 1)))
    (select
      (i32.add (i32.mul (local.get $n) (i32.const 3)) (i32.const 1))
      (i32.shr_u (local.get $n) (i32.const 1))
      (i32.and (local.get $n) (i32.const 1))))

  ;; Takes that many steps from 27.
  (func $walk (export "walk") (param $steps i32) (result i32) (local $n i32)
    (local.set $n (i32.const 27))
    (block $done
      (loop $next
        (br_if $done (i32.eqz (local.get $steps)))
        (local.set $n (call $collatz (local.get $n)))
        (local.set $steps (i32.sub (local.get $steps) (i32.const 1)))
        (br $next)))
    (local.get $n)))
