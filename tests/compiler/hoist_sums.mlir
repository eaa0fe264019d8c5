// RUN: fh-opt %s --fh-hoist-sums --fh-simplify | FileCheck %s

!w = !fh.tensor<f32[8, 8]>
!row = !fh.tensor<f32[2, 8]>
!column = !fh.tensor<f32[8, 2]>
!rows = !fh.tensor<f32[5, 2, 8]>
!ws = !fh.tensor<f32[5, 8, 8]>

// CHECK-LABEL: "one product after the scan"
// CHECK: fh.scan {{.*}}carried = 1
// CHECK-NOT: fh.contract
// CHECK: fh.yield
// CHECK: fh.contract {{.*}} : (!fh.tensor<f32[8, 10]>, !fh.tensor<f32[8, 10]>)
fh.entry "one product after the scan" {
  %h = fh.input "h" : !row
  %w = fh.input "w" : !w
  %x = fh.input "x" : !rows
  %r:2 = fh.scan %h, %w, %x {carried = 2} : (!row, !w, !rows) -> (!row, !w) {
  ^step(%old: !row, %sum: !w, %now: !row):
    %new = fh.map "mul" %old, %now : (!row, !row) -> !row
    %left = fh.transpose %new {permutation = array<i64: 1, 0>} : (!row) -> !column
    %right = fh.transpose %now {permutation = array<i64: 1, 0>} : (!row) -> !column
    %product = fh.contract %left, %right : (!column, !column) -> !w
    %more = fh.map "add" %sum, %product : (!w, !w) -> !w
    fh.yield %new, %more : !row, !w
  }
  fh.output "w", %r#1 : !w
}

// CHECK-LABEL: "not if the running sums are read"
// CHECK: fh.scan
// CHECK: fh.contract
// CHECK: fh.yield
fh.entry "not if the running sums are read" {
  %w = fh.input "w" : !w
  %x = fh.input "x" : !rows
  %r:2 = fh.scan %w, %x {carried = 1} : (!w, !rows) -> (!w, !ws) {
  ^step(%sum: !w, %now: !row):
    %left = fh.transpose %now {permutation = array<i64: 1, 0>} : (!row) -> !column
    %product = fh.contract %left, %left : (!column, !column) -> !w
    %more = fh.map "add" %sum, %product : (!w, !w) -> !w
    fh.yield %more, %more : !w, !w
  }
  fh.output "all", %r#1 : !ws
}
