// RUN: fh-opt %s --fh-fuse | FileCheck %s

!m = !fh.tensor<f32[8, 8]>
!column = !fh.tensor<f32[8, 1]>
!row = !fh.tensor<f32[1, 8]>
!half = !fh.tensor<f16[8, 8]>

// CHECK-LABEL: "a norm before a contraction"
// CHECK-NEXT: fh.input
// CHECK-NEXT: fh.launch @contract
// CHECK-NEXT: fh.output
fh.entry "a norm before a contraction" {
  %x = fh.input "x" : !m
  %s = fh.reduce "add" %x {axes = array<i64: 1>} : (!m) -> !column
  %b = fh.broadcast %s : (!column) -> !m
  %n = fh.map "div" %x, %b : (!m, !m) -> !m
  %y = fh.contract %n, %x : (!m, !m) -> !m
  fh.output "y", %y : !m
}

// Each row would compute all the sums again.
// CHECK-LABEL: "a sum down the columns"
// CHECK-NEXT: fh.input
// CHECK-NEXT: fh.launch @reduce
// CHECK-NEXT: fh.launch @loop
// CHECK-NEXT: fh.output
fh.entry "a sum down the columns" {
  %x = fh.input "x" : !m
  %s = fh.reduce "add" %x {axes = array<i64: 0>} : (!m) -> !row
  %b = fh.broadcast %s : (!row) -> !m
  %y = fh.map "div" %x, %b : (!m, !m) -> !m
  fh.output "y", %y : !m
}

// CHECK-LABEL: "much work that two kernels need is stored"
// CHECK: %[[E:[0-9]*]] = fh.launch @loop
// CHECK-NEXT: fh.launch @{{.*}}(%[[E]])
// CHECK-NEXT: fh.launch @{{.*}}(%[[E]])
fh.entry "much work that two kernels need is stored" {
  %x = fh.input "x" : !m
  %e = fh.map "pow" %x, %x : (!m, !m) -> !m
  %a = fh.cumsum %e {axis = 0} : (!m) -> !m
  %b = fh.cumsum %e {axis = 1} : (!m) -> !m
  fh.output "a", %a : !m
  fh.output "b", %b : !m
}

// CHECK-LABEL: "little work is repeated"
// CHECK-NEXT: %[[X:.*]] = fh.input
// CHECK-NEXT: fh.launch @{{.*}}(%[[X]])
// CHECK-NEXT: fh.launch @{{.*}}(%[[X]])
// CHECK-NEXT: fh.output
fh.entry "little work is repeated" {
  %x = fh.input "x" : !m
  %e = fh.map "exp" %x : (!m) -> !m
  %a = fh.cumsum %e {axis = 0} : (!m) -> !m
  %b = fh.cumsum %e {axis = 1} : (!m) -> !m
  fh.output "a", %a : !m
  fh.output "b", %b : !m
}

// CHECK-LABEL: "views and widening are repeated"
// CHECK-NEXT: %[[X:.*]] = fh.input
// CHECK-NEXT: fh.launch @{{.*}}(%[[X]])
// CHECK-NEXT: fh.launch @{{.*}}(%[[X]])
// CHECK-NEXT: fh.output
fh.entry "views and widening are repeated" {
  %x = fh.input "x" : !half
  %w = fh.convert %x : (!half) -> !m
  %t = fh.transpose %w {permutation = array<i64: 1, 0>} : (!m) -> !m
  %a = fh.cumsum %t {axis = 0} : (!m) -> !m
  %b = fh.cumsum %t {axis = 1} : (!m) -> !m
  fh.output "a", %a : !m
  fh.output "b", %b : !m
}

// CHECK-LABEL: "what is updated is stored first"
// CHECK: %[[T:.*]] = fh.launch
// CHECK-NEXT: fh.launch @{{.*}}(%[[T]], %{{.*}})
fh.entry "what is updated is stored first" {
  %r = fh.input "r" : !row
  %t = fh.broadcast %r : (!row) -> !m
  %y = fh.update %t, %r {axis = 0, start = #fh.dim<2>} : (!m, !row) -> !m
  fh.output "y", %y : !m
}
