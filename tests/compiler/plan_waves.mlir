// RUN: fh-opt %s --target cuda:sm_80 --tf32 --fh-lower -o %t
// RUN: fh-opt %t --target cuda:sm_80 --tf32 --fh-list-launches -o /dev/null | FileCheck %s
// RUN: FileCheck %s --check-prefix=ARENA < %t

!v = !fh.tensor<f32[4096]>
!w = !fh.tensor<f32[2048]>
!one = !fh.tensor<f32[1]>

fh.state @kept : !v

// CHECK-LABEL: entry independent kernels share a launch
// CHECK-NEXT: wave 0: fh_wave_{{[0-9]+}}, 6 blocks of 256: {{[24] x loop[_0-9]* \| [24] x loop[_0-9]*$}}
fh.entry "independent kernels share a launch" {
  %a = fh.input "a" : !v
  %b = fh.input "b" : !w
  %1 = fh.map "exp" %a : (!v) -> !v
  %2 = fh.map "tanh" %b : (!w) -> !w
  fh.output "1", %1 : !v
  fh.output "2", %2 : !w
}

// CHECK-LABEL: but a write waits for the readers of the old value
// CHECK-NEXT: wave 0: {{.*}} x reduce{{[_0-9]*$}}
// CHECK-NEXT: wave 1: {{.*}} x loop{{[_0-9]*$}}
fh.entry "but a write waits for the readers of the old value" {
  %a = fh.input "a" : !v
  %old = fh.read @kept : !v
  %total = fh.reduce "add" %old {axes = array<i64: 0>} : (!v) -> !one
  %new = fh.map "exp" %a : (!v) -> !v
  fh.output "total", %total : !one
  fh.write @kept, %new : !v
}

!m = !fh.tensor<f32[8, 8]>

// In one order the second product could take the place of the first. Fused horizontally, it must not.
// ARENA-LABEL: "buffers of one wave do not overlap"
// ARENA-SAME: arena_bytes = 512
fh.entry "buffers of one wave do not overlap" {
  %x = fh.input "x" : !m
  %y = fh.input "y" : !m
  %1 = fh.contract %x, %x : (!m, !m) -> !m
  %2 = fh.contract %1, %x : (!m, !m) -> !m
  %3 = fh.contract %y, %y : (!m, !m) -> !m
  %4 = fh.contract %3, %y : (!m, !m) -> !m
  fh.output "2", %2 : !m
  fh.output "4", %4 : !m
}

!hidden = !fh.tensor<f32[B(2, 40), 64]>
!sequence = !fh.tensor<f32[T(2, 90), B(2, 40), 64]>
!weight = !fh.tensor<f32[64, 64]>

// CHECK-LABEL: entry a block takes a sample through all steps
// CHECK-NOT: iterations
// CHECK: fh_recurrence_{{[0-9]+}}, 40 blocks of 256: 40 x loop(contract{{.*}})
fh.entry "a block takes a sample through all steps" {
  %start = fh.input "start" : !hidden
  %x = fh.input "x" : !sequence
  %w = fh.input "w" : !weight
  %r:2 = fh.scan %start, %x {carried = 1} : (!hidden, !sequence) -> (!hidden, !sequence) {
  ^step(%h: !hidden, %now: !hidden):
    %mixed = fh.contract %h, %w : (!hidden, !weight) -> !hidden
    %next = fh.map "add" %mixed, %now : (!hidden, !hidden) -> !hidden
    fh.yield %next, %next : !hidden, !hidden
  }
  fh.output "all", %r#1 : !sequence
}

!square = !fh.tensor<f32[1024, 1024]>
!squares = !fh.tensor<f32[5, 1024, 1024]>

// CHECK-LABEL: entry or a tile of any axis
// CHECK: fh_recurrence_{{[0-9]+}}, 128 blocks
fh.entry "or a tile of any axis" {
  %start = fh.input "start" : !square
  %x = fh.input "x" : !squares
  %r = fh.scan %start, %x {carried = 1} : (!square, !squares) -> !square {
  ^step(%h: !square, %now: !square):
    %next = fh.map "mul" %h, %now : (!square, !square) -> !square
    fh.yield %next : !square
  }
  fh.output "last", %r : !square
}

// CHECK-LABEL: entry not if a step mixes the tiles
// CHECK: up to 5 iterations of
fh.entry "not if a step mixes the tiles" {
  %start = fh.input "start" : !square
  %x = fh.input "x" : !squares
  %r = fh.scan %start, %x {carried = 1} : (!square, !squares) -> !square {
  ^step(%h: !square, %now: !square):
    %turned = fh.transpose %h {permutation = array<i64: 1, 0>} : (!square) -> !square
    %next = fh.map "mul" %turned, %now : (!square, !square) -> !square
    fh.yield %next : !square
  }
  fh.output "last", %r : !square
}

!wide = !fh.tensor<f32[8, 1024]>
!wides = !fh.tensor<f32[5, 8, 1024]>

// CHECK-LABEL: entry nor if each block would fetch large weights
// CHECK: up to 5 iterations of
fh.entry "nor if each block would fetch large weights" {
  %start = fh.input "start" : !wide
  %x = fh.input "x" : !wides
  %w = fh.input "w" : !square
  %r = fh.scan %start, %x {carried = 1} : (!wide, !wides) -> !wide {
  ^step(%h: !wide, %now: !wide):
    %mixed = fh.contract %h, %w : (!wide, !square) -> !wide
    %next = fh.map "add" %mixed, %now : (!wide, !wide) -> !wide
    fh.yield %next : !wide
  }
  fh.output "last", %r : !wide
}

!rows = !fh.tensor<f32[B(2, 32), 96, 64]>
!totals = !fh.tensor<f32[B(2, 32), 1, 64]>

// The sum over each sample's rows would leave a block for each sample.
// CHECK-LABEL: entry small matmuls fuse vertically
// CHECK-NEXT: wave 0: fh_fused_{{[0-9]+}}, 128 blocks of 256: 128 x contract{{[_0-9]*}} > contract{{[_0-9]*$}}
// CHECK-NEXT: wave 1: {{.*}} x reduce{{[_0-9]*$}}
fh.entry "small matmuls fuse vertically" attributes {differentiated} {
  %x = fh.input "x" : !rows
  %w = fh.input "w" : !weight
  %1 = fh.contract %x, %w : (!rows, !weight) -> !rows
  %2 = fh.contract %1, %w : (!rows, !weight) -> !rows
  %3 = fh.reduce "add" %2 {axes = array<i64: 1>} : (!rows) -> !totals
  %4 = fh.contract %3, %w : (!totals, !weight) -> !totals
  fh.output "3", %3 : !totals
  fh.output "4", %4 : !totals
}

// CHECK-LABEL: entry only in a step of training
// CHECK-NOT: >
fh.entry "only in a step of training" {
  %x = fh.input "x" : !rows
  %w = fh.input "w" : !weight
  %1 = fh.contract %x, %w : (!rows, !weight) -> !rows
  %2 = fh.contract %1, %w : (!rows, !weight) -> !rows
  %3 = fh.contract %2, %w : (!rows, !weight) -> !rows
  fh.output "3", %3 : !rows
}

// CHECK-LABEL: entry and not of large ones
// CHECK-NOT: >
fh.entry "and not of large ones" attributes {differentiated} {
  %x = fh.input "x" : !square
  %1 = fh.contract %x, %x : (!square, !square) -> !square
  %2 = fh.contract %1, %x : (!square, !square) -> !square
  %3 = fh.contract %2, %x : (!square, !square) -> !square
  fh.output "3", %3 : !square
}

!tall = !fh.tensor<f32[2048, 32]>
!small = !fh.tensor<f32[32, 32]>

// CHECK-LABEL: entry nor where a row needs another block's
// CHECK-NOT: >
fh.entry "nor where a row needs another block's" attributes {differentiated} {
  %x = fh.input "x" : !tall
  %w = fh.input "w" : !small
  %1 = fh.contract %x, %w : (!tall, !small) -> !tall
  %sums = fh.cumsum %1 {axis = 0} : (!tall) -> !tall
  %2 = fh.contract %sums, %w : (!tall, !small) -> !tall
  %3 = fh.contract %2, %w : (!tall, !small) -> !tall
  fh.output "3", %3 : !tall
}
