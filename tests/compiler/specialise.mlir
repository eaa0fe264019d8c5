// RUN: fh-opt %s --fh-specialise | FileCheck %s

!x = !fh.tensor<f32[B(1, 4), T(1, 8)]>

// The most specific variant comes first, since a call takes the first that fits.
// CHECK-LABEL: fh.entry "two sizes" {
// CHECK: narrowed = ["B", "T"]
// CHECK-NEXT: fh.input "x" : !fh.tensor<f32[1, 1]>
// CHECK-NEXT: fh.size(#fh.dim<past(0, 9) + 1>)
// CHECK: narrowed = ["T"]
// CHECK-NEXT: fh.input "x" : !fh.tensor<f32[B(1, 4), 1]>
// CHECK: narrowed = ["B"]
// CHECK-NOT: narrowed
fh.entry "two sizes" {
  %x = fh.input "x" : !x
  %s = fh.size(#fh.dim<past(0, 9) + T(1, 8)>) : !fh.tensor<i64[]>
}

// CHECK-LABEL: fh.entry "never one"
// CHECK-NOT: narrowed
fh.entry "never one" {
  %x = fh.input "x" : !fh.tensor<f32[N(2, 8)]>
}

// CHECK-LABEL: fh.entry "one is refused"
// CHECK-NOT: narrowed
fh.entry "one is refused" {
  %x = fh.input "x" : !fh.tensor<f32[T(1, 8)]>
  %s = fh.slice %x {axis = 0, start = #fh.dim<0>, step = 1} : (!fh.tensor<f32[T(1, 8)]>) -> !fh.tensor<f32[3]>
}
