// RUN: fh-opt %s --fh-shape-contractions --fh-simplify | FileCheck %s

!a = !fh.tensor<f32[4, 8]>
!b = !fh.tensor<f32[6, 8]>

// CHECK-LABEL: "the operands change sides"
// CHECK: %[[A:.*]] = fh.input "a"
// CHECK: %[[B:.*]] = fh.input "b"
// CHECK-NEXT: %[[P:.*]] = fh.contract %[[B]], %[[A]]
// CHECK-NEXT: fh.output "y", %[[P]]
fh.entry "the operands change sides" {
  %a = fh.input "a" : !a
  %b = fh.input "b" : !b
  %p = fh.contract %a, %b : (!a, !b) -> !fh.tensor<f32[4, 6]>
  %t = fh.transpose %p {permutation = array<i64: 1, 0>} : (!fh.tensor<f32[4, 6]>) -> !fh.tensor<f32[6, 4]>
  fh.output "y", %t : !fh.tensor<f32[6, 4]>
}

// CHECK-LABEL: "a long sum goes in parts"
// CHECK: fh.contract {{.*}} -> !fh.tensor<f32[(B(1, 32) + 3) floordiv 4, 8, 8]>
// CHECK-NEXT: fh.reduce "add"
!long = !fh.tensor<f32[8, 96*B(1, 32)]>
fh.entry "a long sum goes in parts" {
  %a = fh.input "a" : !long
  %p = fh.contract %a, %a : (!long, !long) -> !fh.tensor<f32[8, 8]>
  fh.output "y", %p : !fh.tensor<f32[8, 8]>
}

// CHECK-LABEL: "a large result has tiles enough"
// CHECK-NOT: fh.reduce
!large = !fh.tensor<f32[1024, 4096]>
fh.entry "a large result has tiles enough" {
  %a = fh.input "a" : !large
  %p = fh.contract %a, %a : (!large, !large) -> !fh.tensor<f32[1024, 1024]>
  fh.output "y", %p : !fh.tensor<f32[1024, 1024]>
}
