// RUN: fh-opt %s | fh-opt | FileCheck %s

fh.entry "extents" {
  // Terms and factors come out in one order, whatever order they are written in.
  // CHECK: !fh.tensor<f32[T(1, 8) + past(0, 99), 2*B(1, 4)*T(1, 8) - 1]>
  %a = fh.input "a" : !fh.tensor<f32[past(0, 99) + T(1, 8), T(1, 8)*2*B(1, 4) - 1]>
  // CHECK: !fh.tensor<bool[(T(1, 8) + 3) floordiv 4 + 1]>
  %b = fh.input "b" : !fh.tensor<bool[(T(1, 8) + 7) floordiv 4]>
  // CHECK: !fh.tensor<bf16[-T(1, 8) + 8, 0]>
  %c = fh.input "c" : !fh.tensor<bf16[8 - T(1, 8), T(1, 8) - T(1, 8)]>
  // CHECK: !fh.tensor<i64[]>
  %d = fh.input "d" : !fh.tensor<i64[]>
}
