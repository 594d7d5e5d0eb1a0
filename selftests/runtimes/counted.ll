; SPDX-License-Identifier: GPL-2.0
; For LLVM's lli: prints READY, waits for a line and calls @counted 500 times.
@ready = constant [6 x i8] c"READY\0A"
@calls = global i32 0

declare i64 @write(i32, i8*, i64)
declare i32 @getchar()

define i32 @counted() noinline {
  %before = load i32, i32* @calls
  %after = add i32 %before, 1
  store i32 %after, i32* @calls
  ret i32 %after
}

define i32 @main() {
  call i64 @write(i32 1, i8* getelementptr ([6 x i8], [6 x i8]* @ready, i32 0, i32 0), i64 6)
  call i32 @getchar()
  br label %again
again:
  %made = call i32 @counted()
  %more = icmp ult i32 %made, 500
  br i1 %more, label %again, label %done
done:
  ret i32 0
}
