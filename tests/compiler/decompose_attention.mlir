// RUN: fh-opt %s --fh-decompose-attention | FileCheck %s

!q = !fh.tensor<f32[9, 1, 4]>

// CHECK-LABEL: "a window is a second test of a key's age"
// CHECK: fh.map "lt"
// CHECK: fh.constant(5 : i64)
// CHECK: fh.map "lt"
fh.entry "a window is a second test of a key's age" {
  %q = fh.input "q" : !q
  %y = fh.attention %q, %q, %q {causal, window = 5} : (!q, !q, !q) -> !q
  fh.output "y", %y : !q
}

// As an i32 this window would be 0, and hide every key.
// CHECK-LABEL: "a window longer than any axis hides nothing"
// CHECK: fh.map "lt"
// CHECK-NOT: fh.map "lt"
fh.entry "a window longer than any axis hides nothing" {
  %q = fh.input "q" : !q
  %y = fh.attention %q, %q, %q {causal, window = 4294967296} : (!q, !q, !q) -> !q
  fh.output "y", %y : !q
}
