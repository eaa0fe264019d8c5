// RUN: fh-opt %s --fh-tile-scans | FileCheck %s

!state = !fh.tensor<f32[16, 128, 128]>
!row = !fh.tensor<f32[16, 1, 128]>
!rows = !fh.tensor<f32[5, 16, 1, 128]>

// CHECK-LABEL: "heads and columns stay apart"
// CHECK: fh.loop {{.*}}batch = #fh.dim<16>
// CHECK: fh.loop
// CHECK-NOT: batch
// CHECK: fh.scan
// CHECK: fh.reduce {{.*}}(!fh.tensor<f32[1, 128, 64]>)
fh.entry "heads and columns stay apart" {
  %first = fh.input "first" : !state
  %x = fh.input "x" : !rows
  %last, %y = fh.scan %first, %x {carried = 1} : (!state, !rows) -> (!state, !rows) {
  ^bb0(%old: !state, %now: !row):
    %all = fh.broadcast %now : (!row) -> !state
    %new = fh.map "add" %old, %all : (!state, !state) -> !state
    %sum = fh.reduce "add" %new {axes = array<i64: 1>} : (!state) -> !row
    fh.yield %new, %sum : !state, !row
  }
  fh.output "y", %y : !rows
}

// CHECK-LABEL: "a state that changes its axes stays whole"
// CHECK-NOT: fh.loop
fh.entry "a state that changes its axes stays whole" {
  %first = fh.input "first" : !fh.tensor<f32[512, 512]>
  %x = fh.input "x" : !rows
  %last = fh.scan %first, %x {carried = 1} : (!fh.tensor<f32[512, 512]>, !rows) -> !fh.tensor<f32[512, 512]> {
  ^bb0(%old: !fh.tensor<f32[512, 512]>, %now: !row):
    %new = fh.transpose %old {permutation = array<i64: 1, 0>} : (!fh.tensor<f32[512, 512]>) -> !fh.tensor<f32[512, 512]>
    fh.yield %new : !fh.tensor<f32[512, 512]>
  }
  fh.output "y", %last : !fh.tensor<f32[512, 512]>
}
