// RUN: fh-opt %s --fh-lower-scans | FileCheck %s
// RUN: fh-opt %s --fh-lower | FileCheck %s --check-prefix=PLANNED

!v = !fh.tensor<f32[8]>
!rows = !fh.tensor<f32[T(2, 5), 8]>
!row = !fh.tensor<f32[1, 8]>

// CHECK-LABEL: "elements are slices and outputs are updates"
// CHECK: fh.loop {{.*}}count = #fh.dim<T(2, 5)>, index = #fh.dim<step.0.5(0, 4)>
// CHECK: fh.slice {{.*}}start = #fh.dim<step.0.5(0, 4)>
// CHECK: fh.update {{.*}}start = #fh.dim<step.0.5(0, 4)>
// The stack is the output itself, and no step copies it.
// PLANNED-LABEL: "elements are slices and outputs are updates"
// PLANNED: fh.loop {{.*}}places = [#fh.place<"arena", 0>, #fh.place<"output", 0>]
// PLANNED-NOT: @copy
// PLANNED: fh.yield
fh.entry "elements are slices and outputs are updates" {
  %start = fh.input "start" : !v
  %x = fh.input "x" : !rows
  %r:2 = fh.scan %start, %x {carried = 1} : (!v, !rows) -> (!v, !rows) {
  ^step(%h: !v, %now: !v):
    %next = fh.map "add" %h, %now : (!v, !v) -> !v
    fh.yield %next, %next : !v, !v
  }
  fh.output "all", %r#1 : !rows
}

// CHECK-LABEL: "backward, with an output that nobody reads"
// CHECK: fh.slice {{.*}}start = #fh.dim<T(2, 5) - step.0.5(0, 4) - 1>
// CHECK-NOT: fh.update
fh.entry "backward, with an output that nobody reads" {
  %start = fh.input "start" : !v
  %x = fh.input "x" : !rows
  %r:2 = fh.scan %start, %x {carried = 1, reverse} : (!v, !rows) -> (!v, !rows) {
  ^step(%h: !v, %now: !v):
    %next = fh.map "add" %h, %now : (!v, !v) -> !v
    fh.yield %next, %next : !v, !v
  }
  fh.output "last", %r#0 : !v
}

// CHECK-LABEL: "one step needs no loop"
// CHECK-NOT: fh.loop
// CHECK: %[[NEXT:.*]] = fh.map "add"
// CHECK-NEXT: fh.output "last", %[[NEXT]]
fh.entry "one step needs no loop" {
  %start = fh.input "start" : !v
  %x = fh.input "x" : !row
  %last = fh.scan %start, %x {carried = 1} : (!v, !row) -> !v {
  ^step(%h: !v, %now: !v):
    %next = fh.map "add" %h, %now : (!v, !v) -> !v
    fh.yield %next : !v
  }
  fh.output "last", %last : !v
}
