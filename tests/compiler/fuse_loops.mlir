// RUN: fh-opt %s --fh-fuse --fh-plan-memory | FileCheck %s

!m = !fh.tensor<f32[8, 8]>

// A trained parameter lies in the state too, and a frozen one does not.
// CHECK: fh.parameter @trained : {{.*}} {offset = 0 : i64, state_offset = 0 : i64,
// CHECK: fh.parameter @frozen : {{.*}} {offset = 256 : i64, unfolded_offset
fh.parameter @trained : !m
fh.parameter @frozen : !m
fh.state @velocity : !m

// CHECK-LABEL: "an optimizer's step is one loop, in place"
// CHECK-SAME: arena_bytes = 0
// CHECK: fh.read @trained {place = #fh.place<"state", 0>}
// CHECK-NOT: fh.launch
// CHECK: :2 = fh.launch @loop{{.*}} {places = [#fh.place<"state", 0>, #fh.place<"state", 256>]}
// CHECK-NEXT: fh.write
fh.entry "an optimizer's step is one loop, in place" {
  %g = fh.input "g" : !m
  %w = fh.read @trained : !m
  %v = fh.read @velocity : !m
  %decayed = fh.map "add" %g, %w : (!m, !m) -> !m
  %v2 = fh.map "add" %v, %decayed : (!m, !m) -> !m
  %w2 = fh.map "sub" %w, %v2 : (!m, !m) -> !m
  fh.write @velocity, %v2 : !m
  fh.write @trained, %w2 : !m
}

// CHECK-LABEL: "other entries read the trained copy"
// CHECK: fh.read @trained {place = #fh.place<"state", 0>}
// CHECK: fh.read @frozen {place = #fh.place<"weights", 256>}
fh.entry "other entries read the trained copy" {
  %w = fh.read @trained : !m
  %f = fh.read @frozen : !m
  %y = fh.map "add" %w, %f : (!m, !m) -> !m
  fh.output "y", %y : !m
}

// CHECK-LABEL: "a parameter that is read across is not overwritten on the way"
// CHECK: fh.launch @loop{{.*}} {places = [#fh.place<"arena", 0>]}
// CHECK-NEXT: fh.launch @copy{{.*}} {places = [#fh.place<"state", 0>]}
fh.entry "a parameter that is read across is not overwritten on the way" {
  %w = fh.read @trained : !m
  %t = fh.transpose %w {permutation = array<i64: 1, 0>} : (!m) -> !m
  %y = fh.map "add" %w, %t : (!m, !m) -> !m
  fh.write @trained, %y : !m
}

// CHECK-LABEL: "a loop that reads another's result across stays apart"
// CHECK: %[[E:[0-9]*]] = fh.launch
// CHECK-NEXT: fh.launch @{{.*}}%[[E]]
fh.entry "a loop that reads another's result across stays apart" {
  %x = fh.input "x" : !m
  %e = fh.map "exp" %x : (!m) -> !m
  %t = fh.transpose %e {permutation = array<i64: 1, 0>} : (!m) -> !m
  %y = fh.map "add" %x, %t : (!m, !m) -> !m
  fh.output "e", %e : !m
  fh.output "y", %y : !m
}

// CHECK-LABEL: "loops with nothing in common stay apart"
// CHECK-COUNT-2: fh.launch
fh.entry "loops with nothing in common stay apart" {
  %x = fh.input "x" : !m
  %y = fh.input "y" : !m
  %a = fh.map "exp" %x : (!m) -> !m
  %b = fh.map "exp" %y : (!m) -> !m
  fh.output "a", %a : !m
  fh.output "b", %b : !m
}
