// RUN: fh-opt %s --fh-narrow --fh-simplify | FileCheck %s

!rows = !fh.tensor<f32[T(1, 8), 4]>
!last = !fh.tensor<f32[1, 4]>
!sums = !fh.tensor<f32[T(1, 8), 1]>
!w = !fh.tensor<f32[4, 4]>

// CHECK-LABEL: "the last row alone"
// CHECK: %[[ROW:.*]] = fh.slice {{.*}} start = #fh.dim<T(1, 8) - 1>{{.*}} -> !fh.tensor<f32[1, 4]>
// CHECK-NOT: T(1, 8)
// CHECK: fh.contract %[[ROW]]
// CHECK-NOT: T(1, 8)
fh.entry "the last row alone" {
  %x = fh.input "x" : !rows
  %w = fh.input "w" : !w
  %p = fh.contract %x, %w : (!rows, !w) -> !rows
  %s = fh.reduce "add" %p {axes = array<i64: 1>} : (!rows) -> !sums
  %b = fh.broadcast %s : (!sums) -> !rows
  %q = fh.map "div" %p, %b : (!rows, !rows) -> !rows
  %y = fh.slice %q {axis = 0, start = #fh.dim<T(1, 8) - 1>, step = 1} : (!rows) -> !last
  fh.output "y", %y : !last
}

// CHECK-LABEL: "another reader needs all"
// CHECK: %[[E:.*]] = fh.map "exp" {{.*}} -> !fh.tensor<f32[T(1, 8), 4]>
// CHECK-NEXT: fh.slice %[[E]]
fh.entry "another reader needs all" {
  %x = fh.input "x" : !rows
  %e = fh.map "exp" %x : (!rows) -> !rows
  %y = fh.slice %e {axis = 0, start = #fh.dim<0>, step = 1} : (!rows) -> !last
  fh.output "y", %y : !last
  fh.output "all", %e : !rows
}

// CHECK-LABEL: "different rows"
// CHECK: %[[E:.*]] = fh.map "exp" {{.*}} -> !fh.tensor<f32[T(1, 8), 4]>
// CHECK-COUNT-2: fh.slice %[[E]]
fh.entry "different rows" {
  %x = fh.input "x" : !rows
  %e = fh.map "exp" %x : (!rows) -> !rows
  %a = fh.slice %e {axis = 0, start = #fh.dim<0>, step = 1} : (!rows) -> !last
  %b = fh.slice %e {axis = 0, start = #fh.dim<T(1, 8) - 1>, step = 1} : (!rows) -> !last
  fh.output "a", %a : !last
  fh.output "b", %b : !last
}
