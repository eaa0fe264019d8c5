// RUN: fh-opt %s --fh-fuse --fh-plan-memory | FileCheck %s

!m = !fh.tensor<f32[8, 8]>
!row = !fh.tensor<f32[1, 8]>

// CHECK: module attributes {fh.state_bytes = 512 : i64, fh.unfolded_bytes = 0 : i64, fh.weight_bytes = 0 : i64}
fh.state @a : !m
fh.state @b : !m

// CHECK-LABEL: "dead tensors make room"
// CHECK-SAME: arena_bytes = 512
// CHECK: places = [#fh.place<"arena", 0>]
// CHECK: places = [#fh.place<"arena", 256>]
// CHECK: places = [#fh.place<"arena", 0>]
// CHECK: places = [#fh.place<"output", 0>]
fh.entry "dead tensors make room" {
  %x = fh.input "x" : !m
  %1 = fh.contract %x, %x : (!m, !m) -> !m
  %2 = fh.contract %1, %x : (!m, !m) -> !m
  %3 = fh.contract %2, %x : (!m, !m) -> !m
  %4 = fh.contract %3, %x : (!m, !m) -> !m
  fh.output "y", %4 : !m
}

// CHECK-LABEL: "state changes in place"
// CHECK-SAME: arena_bytes = 0
// CHECK-NOT: @copy
// CHECK: fh.launch @loop{{.*}} {places = [#fh.place<"state", 256>]}
// CHECK-NEXT: fh.write
fh.entry "state changes in place" {
  %r = fh.input "r" : !row
  %old = fh.read @b : !m
  %new = fh.update %old, %r {axis = 0, start = #fh.dim<2>} : (!m, !row) -> !m
  fh.write @b, %new : !m
}

// CHECK-LABEL: "reshapes keep each element in its place"
// CHECK-SAME: arena_bytes = 0
// CHECK-NOT: @copy
// CHECK: fh.write
fh.entry "reshapes keep each element in its place" {
  %old = fh.read @b : !m
  %flat = fh.reshape %old : (!m) -> !fh.tensor<f32[64]>
  %next = fh.map "exp" %flat : (!fh.tensor<f32[64]>) -> !fh.tensor<f32[64]>
  %new = fh.reshape %next : (!fh.tensor<f32[64]>) -> !m
  fh.write @b, %new : !m
}

// CHECK-LABEL: "a reader remains"
// CHECK: fh.launch @copy{{.*}} {places = [#fh.place<"arena", 0>]}
// CHECK-NEXT: fh.launch @loop{{.*}} {places = [#fh.place<"arena", 0>]}
// CHECK-NEXT: fh.launch @loop{{.*}} {places = [#fh.place<"output", 0>]}
// CHECK-NEXT: fh.launch @copy{{.*}} {places = [#fh.place<"state", 0>]}
fh.entry "a reader remains" {
  %r = fh.input "r" : !row
  %old = fh.read @a : !m
  %new = fh.update %old, %r {axis = 0, start = #fh.dim<2>} : (!m, !row) -> !m
  %change = fh.map "sub" %new, %old : (!m, !m) -> !m
  fh.output "change", %change : !m
  fh.write @a, %new : !m
}

// CHECK-LABEL: "state that is not written stays"
// CHECK: fh.launch @copy{{.*}} {places = [#fh.place<"output", 0>]}
// CHECK-NEXT: fh.launch @loop{{.*}} {places = [#fh.place<"output", 0>]}
fh.entry "state that is not written stays" {
  %r = fh.input "r" : !row
  %old = fh.read @a : !m
  %new = fh.update %old, %r {axis = 0, start = #fh.dim<2>} : (!m, !row) -> !m
  fh.output "y", %new : !m
}

// CHECK-LABEL: "an input is never changed"
// CHECK: fh.launch @copy{{.*}} {places = [#fh.place<"output", 0>]}
fh.entry "an input is never changed" {
  %x = fh.input "x" : !m
  %r = fh.input "r" : !row
  %y = fh.update %x, %r {axis = 0, start = #fh.dim<2>} : (!m, !row) -> !m
  fh.output "y", %y : !m
}

// CHECK-LABEL: "a swap goes through the arena"
// CHECK: %[[A:.*]] = fh.read @a
// CHECK: %[[B:.*]] = fh.read @b
// CHECK-NEXT: %[[OLD_B:.*]] = fh.launch @copy{{.*}}(%[[B]]) {places = [#fh.place<"arena", 0>]}
// CHECK-NEXT: fh.launch @copy{{.*}}(%[[A]]) {places = [#fh.place<"state", 256>]}
// CHECK-NEXT: fh.launch @copy{{.*}}(%[[OLD_B]]) {places = [#fh.place<"state", 0>]}
fh.entry "a swap goes through the arena" {
  %a = fh.read @a : !m
  %b = fh.read @b : !m
  fh.write @a, %b : !m
  fh.write @b, %a : !m
}
