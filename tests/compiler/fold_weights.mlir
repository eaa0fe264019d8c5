// RUN: fh-opt %s --fh-pack-weights --fh-fold-weights --target=x86-64-v3 | FileCheck %s

!half = !fh.tensor<bf16[16, 8]>
!w = !fh.tensor<f32[16, 8]>
!x = !fh.tensor<f32[T(1, 4), 8]>
!v = !fh.tensor<f32[8]>

// Sources that only folds read take no room.
// CHECK: fh.parameter @q : {{.*}}dropped
// CHECK: fh.parameter @k : {{.*}}dropped
// CHECK: fh.parameter @gain
// CHECK-NOT: dropped
fh.parameter @q : !half
fh.parameter @k : !half
fh.parameter @gain : !v

// A concat of 16-bit weights stays in 16 bits, and is packed.
// CHECK-LABEL: "joined"
// CHECK-NOT: fh.concat
// CHECK: fh.read @"(folded) q" : !fh.tensor<bf16[2, 8, 16]>
// CHECK-NOT: fh.concat
// CHECK: fh.output
fh.entry "joined" {
  %x = fh.input "x" : !x
  %q = fh.read @q : !half
  %k = fh.read @k : !half
  %wide_q = fh.convert %q : (!half) -> !w
  %wide_k = fh.convert %k : (!half) -> !w
  %both = fh.concat %wide_q, %wide_k {axis = 0} : (!w, !w) -> !fh.tensor<f32[32, 8]>
  %y = fh.contract %x, %both : (!x, !fh.tensor<f32[32, 8]>) -> !fh.tensor<f32[T(1, 4), 32]>
  fh.output "y", %y : !fh.tensor<f32[T(1, 4), 32]>
}

// A result that is much larger than its sources is not stored, but what it is made of is.
// CHECK-LABEL: "grown"
// CHECK: fh.read @"(folded) gain" : !fh.tensor<f32[8]>
// CHECK-NOT: "exp"
// CHECK: fh.map "mul"
fh.entry "grown" {
  %gain = fh.read @gain : !v
  %e = fh.map "exp" %gain : (!v) -> !v
  %rows = fh.broadcast %e : (!v) -> !fh.tensor<f32[8, 8]>
  %columns = fh.transpose %rows {permutation = array<i64: 1, 0>} : (!fh.tensor<f32[8, 8]>) -> !fh.tensor<f32[8, 8]>
  %outer = fh.map "mul" %rows, %columns : (!fh.tensor<f32[8, 8]>, !fh.tensor<f32[8, 8]>) -> !fh.tensor<f32[8, 8]>
  fh.output "y", %outer : !fh.tensor<f32[8, 8]>
}

// Entries share a fold, and a view needs none.
// CHECK-LABEL: "shared"
// CHECK-DAG: fh.read @"(folded) gain" :
// CHECK-DAG: fh.read @gain :
// CHECK-NOT: "exp"
// CHECK: fh.output "z"
fh.entry "shared" {
  %gain = fh.read @gain : !v
  %e = fh.map "exp" %gain : (!v) -> !v
  %rows = fh.broadcast %gain : (!v) -> !w
  fh.output "y", %e : !v
  fh.output "z", %rows : !w
}

// The folds of one source share a budget, of which "grown" has used half.
// CHECK-LABEL: "many"
// CHECK-NOT: "sin"
// CHECK: fh.map "cos"
fh.entry "many" {
  %gain = fh.read @gain : !v
  %s = fh.map "sin" %gain : (!v) -> !v
  %c = fh.map "cos" %gain : (!v) -> !v
  fh.output "y", %s : !v
  fh.output "z", %c : !v
}
