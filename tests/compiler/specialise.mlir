// RUN: fh-opt %s --fh-specialise | FileCheck %s
// RUN: fh-opt %s --fh-specialise --fh-simplify | FileCheck %s --check-prefix=FORMS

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
// CHECK-LABEL: fh.entry "two forms" {
fh.entry "one is refused" {
  %x = fh.input "x" : !fh.tensor<f32[T(1, 8)]>
  %s = fh.slice %x {axis = 0, start = #fh.dim<0>, step = 1} : (!fh.tensor<f32[T(1, 8)]>) -> !fh.tensor<f32[3]>
}

// Each variant keeps only its own form.
// FORMS-LABEL: fh.entry "two forms" {
// FORMS-NOT: "exp"
// FORMS: "tanh"
// FORMS-NOT: "select"
// FORMS: narrowed = ["T"]
// FORMS-NOT: "tanh"
// FORMS: "exp"
// FORMS-NOT: fh.map
!t = !fh.tensor<f32[T(1, 8)]>
fh.entry "two forms" {
  %x = fh.input "x" : !t
  %size = fh.size(#fh.dim<T(1, 8)>) : !fh.tensor<i64[]>
  %one = fh.constant(1 : i64) : !fh.tensor<i64[]>
  %is_one = fh.map "eq" %size, %one : (!fh.tensor<i64[]>, !fh.tensor<i64[]>) -> !fh.tensor<bool[]>
  %each = fh.broadcast %is_one : (!fh.tensor<bool[]>) -> !fh.tensor<bool[T(1, 8)]>
  %a = fh.map "exp" %x : (!t) -> !t
  %b = fh.map "tanh" %x : (!t) -> !t
  %y = fh.map "select" %each, %a, %b : (!fh.tensor<bool[T(1, 8)]>, !t, !t) -> !t
  fh.output "y", %y : !t
}
