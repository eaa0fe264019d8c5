// RUN: fh-opt %s --fh-block-samples --fh-simplify | FileCheck %s
// RUN: fh-opt %s --fh-block-samples --fh-simplify --fh-fuse --fh-plan-memory | FileCheck %s --check-prefix=PLANNED

!w = !fh.tensor<f32[4, 4]>
!x = !fh.tensor<f32[B(1, 32), 64, 4]>
!few = !fh.tensor<f32[B(1, 32), 4, 4]>
!pair = !fh.tensor<f32[C(1, 2), 64, 4]>
!sum = !fh.tensor<f32[1, 1, 4]>
!mean = !fh.tensor<f32[1, 64, 4]>
fh.parameter @w : !w

// CHECK-LABEL: "each block leaves its samples and its sums"
// CHECK-DAG: fh.undefined : !fh.tensor<f32[B(1, 32), 64, 4]>
// CHECK-DAG: fh.undefined : !fh.tensor<f32[B(1, 32), 1, 1, 4]>
// CHECK: fh.loop {{.*}}batch = #fh.dim<B(1, 32)>, block = #fh.dim<1>
// CHECK: fh.contract {{.*}} -> !fh.tensor<f32[1, 64, 4]>
// CHECK: fh.yield
// CHECK: fh.reduce "add" {{.*}}array<i64: 0>
// What lives within an iteration is each thread's own, and nothing copies the stacks.
// PLANNED-LABEL: "each block leaves its samples and its sums"
// PLANNED: fh.loop {{.*}}places = [#fh.place<"output", 0>, #fh.place<"arena", 0>], private_bytes = 1024
// PLANNED: #fh.place<"private", 0>
// PLANNED-NOT: @copy
// PLANNED: fh.yield
fh.entry "each block leaves its samples and its sums" attributes {differentiated} {
  %x = fh.input "x" : !x
  %w = fh.read @w : !w
  %h = fh.contract %x, %w : (!x, !w) -> !x
  %y = fh.contract %h, %w : (!x, !w) -> !x
  %s = fh.reduce "add" %h {axes = array<i64: 0, 1>} : (!x) -> !sum
  fh.output "y", %y : !x
  fh.output "s", %s : !sum
}

// CHECK-LABEL: "small samples share a block"
// CHECK: fh.loop {{.*}}block = #fh.dim<samples.{{[0-9]+}}(1, {{[0-9]+}})>
fh.entry "small samples share a block" attributes {differentiated} {
  %x = fh.input "x" : !few
  %w = fh.read @w : !w
  %y = fh.contract %x, %w : (!few, !w) -> !few
  fh.output "y", %y : !few
}

// CHECK-LABEL: "what a sum over the batch needs stays before the loop"
// CHECK: fh.contract {{.*}} -> !fh.tensor<f32[B(1, 32), 64, 4]>
// CHECK: fh.reduce
// CHECK: fh.loop
// CHECK: fh.contract {{.*}} -> !fh.tensor<f32[1, 64, 4]>
fh.entry "what a sum over the batch needs stays before the loop" attributes {differentiated} {
  %x = fh.input "x" : !x
  %w = fh.read @w : !w
  %h = fh.contract %x, %w : (!x, !w) -> !x
  %s = fh.reduce "add" %h {axes = array<i64: 0>} : (!x) -> !mean
  %all = fh.broadcast %s : (!mean) -> !x
  %d = fh.map "sub" %h, %all : (!x, !x) -> !x
  %y = fh.contract %d, %w : (!x, !w) -> !x
  fh.output "y", %y : !x
}

// CHECK-LABEL: "too few blocks for the threads"
// CHECK-NOT: fh.loop
fh.entry "too few blocks for the threads" attributes {differentiated} {
  %x = fh.input "x" : !pair
  %w = fh.read @w : !w
  %y = fh.contract %x, %w : (!pair, !w) -> !pair
  fh.output "y", %y : !pair
}

// CHECK-LABEL: "no backward pass"
// CHECK-NOT: fh.loop
fh.entry "no backward pass" {
  %x = fh.input "x" : !x
  %w = fh.read @w : !w
  %y = fh.contract %x, %w : (!x, !w) -> !x
  fh.output "y", %y : !x
}
