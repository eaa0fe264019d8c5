// RUN: fh-opt --fh-lower-precision %s | FileCheck %s

// CHECK-LABEL: fh.entry "bf16"
// CHECK: fh.contract {{.*}} {compute = #fh.compute<bf16>}
fh.entry "bf16" {
  %x = fh.input "x" : !fh.tensor<f32[4, 64]>
  %stored = fh.input "w" : !fh.tensor<bf16[8, 64]>
  %w = fh.convert %stored : (!fh.tensor<bf16[8, 64]>) -> !fh.tensor<f32[8, 64]>
  %y = fh.contract %x, %w : (!fh.tensor<f32[4, 64]>, !fh.tensor<f32[8, 64]>) -> !fh.tensor<f32[4, 8]>
  fh.output "y", %y : !fh.tensor<f32[4, 8]>
}

// CHECK-LABEL: fh.entry "f16"
// CHECK: fh.contract {{.*}} {compute = #fh.compute<f16>}
fh.entry "f16" {
  %x = fh.input "x" : !fh.tensor<f32[4, 64]>
  %stored = fh.input "w" : !fh.tensor<f16[8, 64]>
  %w = fh.convert %stored : (!fh.tensor<f16[8, 64]>) -> !fh.tensor<f32[8, 64]>
  %y = fh.contract %x, %w : (!fh.tensor<f32[4, 64]>, !fh.tensor<f32[8, 64]>) -> !fh.tensor<f32[4, 8]>
  fh.output "y", %y : !fh.tensor<f32[4, 8]>
}

// CHECK-LABEL: fh.entry "f32 becomes tf32, and f64 stays"
// CHECK: fh.attention {{.*}} {compute = #fh.compute<tf32>}
// CHECK-NOT: compute
fh.entry "f32 becomes tf32, and f64 stays" {
  %q = fh.input "q" : !fh.tensor<f32[4, 2, 16]>
  %mixed = fh.attention %q, %q, %q : (!fh.tensor<f32[4, 2, 16]>, !fh.tensor<f32[4, 2, 16]>, !fh.tensor<f32[4, 2, 16]>) -> !fh.tensor<f32[4, 2, 16]>
  %x = fh.input "x" : !fh.tensor<f64[4, 4]>
  %y = fh.contract %x, %x : (!fh.tensor<f64[4, 4]>, !fh.tensor<f64[4, 4]>) -> !fh.tensor<f64[4, 4]>
  fh.output "mixed", %mixed : !fh.tensor<f32[4, 2, 16]>
  fh.output "y", %y : !fh.tensor<f64[4, 4]>
}

// CHECK-LABEL: fh.entry "activations are still quantized"
// CHECK: fh.contract {{.*}} {compute = #fh.compute<int8_f16>}
fh.entry "activations are still quantized" {
  %x = fh.input "x" : !fh.tensor<f32[4, 64]>
  %rows = fh.input "rows" : !fh.tensor<i8[8, 36]>
  %w = fh.dequantize %rows {format = "q4_0"} : (!fh.tensor<i8[8, 36]>) -> !fh.tensor<f32[8, 64]>
  %y = fh.contract %x, %w {compute = #fh.compute<int8>} : (!fh.tensor<f32[4, 64]>, !fh.tensor<f32[8, 64]>) -> !fh.tensor<f32[4, 8]>
  fh.output "y", %y : !fh.tensor<f32[4, 8]>
}
