// RUN: fh-opt %s --fh-split-reductions | FileCheck %s

// CHECK-LABEL: "by the outermost axis"
// CHECK: fh.reduce "add" {{.*}} -> !fh.tensor<f32[B(1, 32), 1, 64]>
// CHECK-NEXT: fh.reduce "add" {{.*}} -> !fh.tensor<f32[1, 1, 64]>
!batch = !fh.tensor<f32[B(1, 32), 128, 64]>
fh.entry "by the outermost axis" {
  %x = fh.input "x" : !batch
  %s = fh.reduce "add" %x {axes = array<i64: 0, 1>} : (!batch) -> !fh.tensor<f32[1, 1, 64]>
}

// CHECK-LABEL: "one long axis"
// CHECK: fh.reduce "max" {{.*}} -> !fh.tensor<f32[1000, 1]>
// CHECK-NEXT: fh.reduce "max" {{.*}} -> !fh.tensor<f32[1, 1]>
fh.entry "one long axis" {
  %x = fh.input "x" : !fh.tensor<f32[128000]>
  %s = fh.reduce "max" %x {axes = array<i64: 0>} : (!fh.tensor<f32[128000]>) -> !fh.tensor<f32[1]>
}

// CHECK-LABEL: "rows are tasks already"
// CHECK-COUNT-1: fh.reduce
// CHECK-NOT: fh.reduce
fh.entry "rows are tasks already" {
  %x = fh.input "x" : !batch
  %s = fh.reduce "add" %x {axes = array<i64: 1, 2>} : (!batch) -> !fh.tensor<f32[B(1, 32), 1, 1]>
}
