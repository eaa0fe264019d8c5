// RUN: fh-opt %s --fh-simplify | FileCheck %s

!m = !fh.tensor<f32[4, 6]>
!t = !fh.tensor<f32[6, 4]>
!h = !fh.tensor<f16[4, 6]>
!column = !fh.tensor<f32[4, 1]>
!scalar = !fh.tensor<f32[]>

// CHECK-LABEL: "views cancel"
// CHECK-NEXT: %[[X:.*]] = fh.input
// CHECK-NEXT: fh.output "y", %[[X]]
fh.entry "views cancel" {
  %x = fh.input "x" : !m
  %a = fh.transpose %x {permutation = array<i64: 1, 0>} : (!m) -> !t
  %b = fh.transpose %a {permutation = array<i64: 1, 0>} : (!t) -> !m
  %c = fh.reshape %b : (!m) -> !t
  %d = fh.reshape %c : (!t) -> !m
  fh.output "y", %d : !m
}

// CHECK-LABEL: "slices compose"
// CHECK-NEXT: %[[X:.*]] = fh.input
// CHECK-NEXT: fh.slice %[[X]] {axis = 1 : i64, start = #fh.dim<4>, step = -3 : i64}
// CHECK-NEXT: fh.output
fh.entry "slices compose" {
  %x = fh.input "x" : !m
  %a = fh.slice %x {axis = 1, start = #fh.dim<5>, step = -1} : (!m) -> !m
  %b = fh.slice %a {axis = 1, start = #fh.dim<1>, step = 3} : (!m) -> !fh.tensor<f32[4, 2]>
  fh.output "y", %b : !fh.tensor<f32[4, 2]>
}

// CHECK-LABEL: "repeated and dead ops go"
// CHECK-NEXT: fh.input
// CHECK-NEXT: %[[E:.*]] = fh.map "exp"
// CHECK-NEXT: fh.map "add" %[[E]], %[[E]]
// CHECK-NEXT: fh.output
fh.entry "repeated and dead ops go" {
  %x = fh.input "x" : !m
  %a = fh.map "exp" %x : (!m) -> !m
  %b = fh.map "exp" %x : (!m) -> !m
  %dead = fh.map "log" %x : (!m) -> !m
  %c = fh.map "add" %a, %b : (!m, !m) -> !m
  fh.output "y", %c : !m
}

// CHECK-LABEL: "computed once and then repeated"
// CHECK: %[[E:.*]] = fh.map "exp" {{.*}} -> !fh.tensor<f32[4, 1]>
// CHECK-NEXT: fh.broadcast %[[E]]
fh.entry "computed once and then repeated" {
  %x = fh.input "x" : !column
  %b = fh.broadcast %x : (!column) -> !m
  %e = fh.map "exp" %b : (!m) -> !m
  fh.output "y", %e : !m
}

// x * 1 is x, but -0 + 0 is not -0, and infinity * 0 is not 0.
// CHECK-LABEL: "only exact identities"
// CHECK-NEXT: %[[X:.*]] = fh.input
// CHECK: %[[A:.*]] = fh.map "add" %[[X]]
// CHECK-NEXT: fh.map "mul" %[[A]]
fh.entry "only exact identities" {
  %x = fh.input "x" : !scalar
  %one = fh.constant(1.0) : !scalar
  %zero = fh.constant(0.0) : !scalar
  %a = fh.map "mul" %x, %one : (!scalar, !scalar) -> !scalar
  %b = fh.map "add" %a, %zero : (!scalar, !scalar) -> !scalar
  %c = fh.map "mul" %b, %zero : (!scalar, !scalar) -> !scalar
  fh.output "y", %c : !scalar
}

// CHECK-LABEL: "widening is undone"
// CHECK-NOT: fh.convert
fh.entry "widening is undone" {
  %x = fh.input "x" : !h
  %a = fh.convert %x : (!h) -> !m
  %b = fh.convert %a : (!m) -> !h
  fh.output "y", %b : !h
}

// CHECK-LABEL: "rounding stays"
// CHECK-COUNT-2: fh.convert
fh.entry "rounding stays" {
  %x = fh.input "x" : !m
  %a = fh.convert %x : (!m) -> !h
  %b = fh.convert %a : (!h) -> !m
  fh.output "y", %b : !m
}

// CHECK-LABEL: "a variable is widened last"
// CHECK: fh.read
// CHECK-NEXT: fh.transpose
// CHECK-NEXT: fh.reshape
// CHECK-NEXT: fh.convert
fh.parameter @halves : !h
fh.entry "a variable is widened last" {
  %w = fh.read @halves : !h
  %a = fh.convert %w : (!h) -> !m
  %b = fh.transpose %a {permutation = array<i64: 1, 0>} : (!m) -> !t
  %c = fh.reshape %b : (!t) -> !fh.tensor<f32[24]>
  fh.output "y", %c : !fh.tensor<f32[24]>
}

// CHECK-LABEL: "a clamp to a number needs no maximum"
// CHECK-NOT: "max"
// CHECK: %[[BELOW:.*]] = fh.map "lt" %[[X:.*]], %[[LOW:.*]] : (
// CHECK-NEXT: fh.map "select" %[[BELOW]], %[[LOW]], %[[X]]
fh.entry "a clamp to a number needs no maximum" {
  %x = fh.input "x" : !scalar
  %low = fh.constant(2.0) : !scalar
  %floored = fh.map "max" %x, %low : (!scalar, !scalar) -> !scalar
  %within = fh.map "le" %low, %x : (!scalar, !scalar) -> !fh.tensor<bool[]>
  %y = fh.map "select" %within, %x, %floored : (!fh.tensor<bool[]>, !scalar, !scalar) -> !scalar
  fh.output "y", %y : !scalar
}

// Both orders of these axes end in a short one, so the rule must not apply to its own result.
// CHECK-LABEL: "padding moves before a transpose once"
// CHECK-NOT: fh.transpose
// CHECK: %[[PADDED:.*]] = fh.concat
// CHECK-NEXT: %[[TURNED:.*]] = fh.transpose %[[PADDED]]
// CHECK-NEXT: fh.output "y", %[[TURNED]]
fh.entry "padding moves before a transpose once" {
  %x = fh.input "x" : !fh.tensor<f32[5, 3, 2]>
  %zero = fh.constant(0.0) : !scalar
  %edge = fh.broadcast %zero : (!scalar) -> !fh.tensor<f32[1, 2, 3]>
  %turned = fh.transpose %x {permutation = array<i64: 0, 2, 1>} : (!fh.tensor<f32[5, 3, 2]>) -> !fh.tensor<f32[5, 2, 3]>
  %y = fh.concat %turned, %edge {axis = 0} : (!fh.tensor<f32[5, 2, 3]>, !fh.tensor<f32[1, 2, 3]>) -> !fh.tensor<f32[6, 2, 3]>
  fh.output "y", %y : !fh.tensor<f32[6, 2, 3]>
}
