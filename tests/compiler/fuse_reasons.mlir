// RUN: fh-opt %s --fh-fuse --fh-plan-memory | FileCheck %s
// RUN: sed 's/attributes {fh.explain}//' %s | fh-opt /dev/stdin --fh-fuse --fh-plan-memory | not grep -E '(why_apart|note) ='

!m = !fh.tensor<f32[8, 8]>
!column = !fh.tensor<f32[8, 1]>

module attributes {fh.explain} {

// The square is given back to the sum, so the sum is what keeps them apart.
// CHECK-LABEL: "a norm after a matmul"
// CHECK: why_apart = ["`reduce` combines elements from several tiles of the matmul"]
fh.entry "a norm after a matmul" {
  %x = fh.input "x" : !m
  %y = fh.contract %x, %x : (!m, !m) -> !m
  %square = fh.map "mul" %y, %y : (!m, !m) -> !m
  %sum = fh.reduce "add" %square {axes = array<i64: 1>} : (!m) -> !column
  fh.output "sum", %sum : !column
  fh.output "y", %y : !m
}

// CHECK-LABEL: "a residual"
// CHECK: why_apart = ["", "`add` also needs the result of a later kernel"]
fh.entry "a residual" {
  %x = fh.input "x" : !m
  %w = fh.input "w" : !m
  %first = fh.contract %x, %x : (!m, !m) -> !m
  %second = fh.contract %w, %w : (!m, !m) -> !m
  %sum = fh.map "add" %second, %first : (!m, !m) -> !m
  fh.output "sum", %sum : !m
}

// CHECK-LABEL: "a sibling that comes too late"
// CHECK: note = "an earlier matmul has the same left operand, but this one's right operand is not ready by then"
fh.entry "a sibling that comes too late" {
  %x = fh.input "x" : !m
  %first = fh.contract %x, %x : (!m, !m) -> !m
  %second = fh.contract %x, %first : (!m, !m) -> !m
  fh.output "second", %second : !m
}

// CHECK-LABEL: "a function of a column"
// CHECK: why_apart = ["it is stored as an output or as state; and the two loops run over different shapes"]
fh.entry "a function of a column" {
  %x = fh.input "x" : !column
  %y = fh.map "exp" %x : (!column) -> !column
  %wide = fh.broadcast %y : (!column) -> !m
  fh.output "y", %y : !column
  fh.output "wide", %wide : !m
}

// CHECK-LABEL: "an input as an output"
// CHECK: note = "the memory plan needs this copy, because the value already lies in another place"
fh.entry "an input as an output" {
  %x = fh.input "x" : !m
  fh.output "x", %x : !m
}

}
