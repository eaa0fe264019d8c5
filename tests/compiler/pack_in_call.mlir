// RUN: fh-opt %s --fh-pack-weights --fh-pack-in-call --target=x86-64-v3 | FileCheck %s

!w = !fh.tensor<f32[8, 8]>
!many = !fh.tensor<f32[T(1, 256), 8]>
!few = !fh.tensor<f32[255, 8]>
fh.parameter @trained : !w

// CHECK-LABEL: "many rows in training"
// CHECK: %[[U:.*]] = fh.unpack
// CHECK: fh.contract %{{.*}}, %[[U]]
fh.entry "many rows in training" attributes {differentiated} {
  %x = fh.input "x" : !many
  %w = fh.read @trained : !w
  %y = fh.contract %x, %w : (!many, !w) -> !many
  fh.output "y", %y : !many
  fh.write @trained, %w : !w
}

// CHECK-LABEL: "few rows"
// CHECK-NOT: fh.unpack
fh.entry "few rows" attributes {differentiated} {
  %x = fh.input "x" : !few
  %w = fh.read @trained : !w
  %y = fh.contract %x, %w : (!few, !w) -> !few
  fh.output "y", %y : !few
}

// Most of its calls may be for one token.
// CHECK-LABEL: "inference"
// CHECK-NOT: fh.unpack
fh.entry "inference" {
  %x = fh.input "x" : !many
  %w = fh.read @trained : !w
  %y = fh.contract %x, %w : (!many, !w) -> !many
  fh.output "y", %y : !many
}
