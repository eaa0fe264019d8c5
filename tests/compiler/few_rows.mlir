// RUN: fh-opt %s --target cuda:sm_80 --fh-lower | FileCheck %s
// RUN: fh-opt %s --fh-lower | FileCheck %s --check-prefix=CPU

// On a GPU, a large matmul is planned for one row, for a few and for its bound.
// CHECK: fh.entry "large" attributes {{.*}}narrowed = ["T"]
// CHECK: fh.entry "large" attributes {{.*}}limit = 16
// CHECK-NEXT: fh.input "x" {{.*}} : !fh.tensor<f32[T(1, 16), 512]>
// CHECK-NOT: limit = 16
// CPU-NOT: limit = 16
fh.entry "large" {
  %x = fh.input "x" : !fh.tensor<f32[T(1, 512), 512]>
  %w = fh.input "w" : !fh.tensor<f32[512, 512]>
  %y = fh.contract %x, %w : (!fh.tensor<f32[T(1, 512), 512]>, !fh.tensor<f32[512, 512]>) -> !fh.tensor<f32[T(1, 512), 512]>
  fh.output "y", %y : !fh.tensor<f32[T(1, 512), 512]>
}

fh.entry "small" {
  %x = fh.input "x" : !fh.tensor<f32[T(1, 512), 8]>
  %y = fh.contract %x, %x : (!fh.tensor<f32[T(1, 512), 8]>, !fh.tensor<f32[T(1, 512), 8]>) -> !fh.tensor<f32[T(1, 512), T(1, 512)]>
  fh.output "y", %y : !fh.tensor<f32[T(1, 512), T(1, 512)]>
}
