// RUN: fh-opt %s --split-input-file --fh-fuse | FileCheck %s

// CHECK-LABEL: "siblings and their product"
// CHECK-COUNT-1: fh.launch
// CHECK-NOT: fh.launch
// CHECK: fh.kernel @contract
// CHECK: fh.contract
// CHECK: fh.contract
// CHECK: %[[Y:.*]] = fh.map "mul"
// CHECK-NEXT: fh.yield %[[Y]] :
!m = !fh.tensor<f32[8, 8]>
fh.entry "siblings and their product" {
  %x = fh.input "x" : !m
  %a = fh.input "a" : !m
  %b = fh.input "b" : !m
  %g = fh.contract %x, %a : (!m, !m) -> !m
  %s = fh.map "sigmoid" %g : (!m) -> !m
  %u = fh.contract %x, %b : (!m, !m) -> !m
  %y = fh.map "mul" %s, %u : (!m, !m) -> !m
  fh.output "y", %y : !m
}

// -----

// CHECK-LABEL: "a sibling that needs the first"
// CHECK-COUNT-2: fh.launch @contract
!m = !fh.tensor<f32[8, 8]>
fh.entry "a sibling that needs the first" {
  %x = fh.input "x" : !m
  %a = fh.contract %x, %x : (!m, !m) -> !m
  %b = fh.contract %x, %a : (!m, !m) -> !m
  fh.output "y", %b : !m
}

// -----

// CHECK-LABEL: "columns move within a head, into a cache"
// CHECK-COUNT-1: fh.launch
// CHECK-NOT: fh.launch
!x = !fh.tensor<f32[3, 8]>
!heads = !fh.tensor<f32[3, 8, 64]>
!cache = !fh.tensor<f32[16, 8, 64]>
fh.entry "columns move within a head, into a cache" {
  %x = fh.input "x" : !x
  %w = fh.input "w" : !fh.tensor<f32[512, 8]>
  %c = fh.input "c" : !cache
  %p = fh.contract %x, %w : (!x, !fh.tensor<f32[512, 8]>) -> !fh.tensor<f32[3, 512]>
  %h = fh.reshape %p : (!fh.tensor<f32[3, 512]>) -> !heads
  %r = fh.slice %h {axis = 2, start = #fh.dim<63>, step = -1} : (!heads) -> !heads
  %s = fh.map "add" %h, %r : (!heads, !heads) -> !heads
  %u = fh.update %c, %s {axis = 0, start = #fh.dim<5>} : (!cache, !heads) -> !cache
  fh.output "y", %u : !cache
}

// -----

// CHECK-LABEL: "columns move too far"
// CHECK: fh.launch @contract
// CHECK-NEXT: fh.launch @loop
!x = !fh.tensor<f32[3, 8]>
!y = !fh.tensor<f32[3, 512]>
fh.entry "columns move too far" {
  %x = fh.input "x" : !x
  %w = fh.input "w" : !fh.tensor<f32[512, 8]>
  %p = fh.contract %x, %w : (!x, !fh.tensor<f32[512, 8]>) -> !y
  %r = fh.slice %p {axis = 1, start = #fh.dim<511>, step = -1} : (!y) -> !y
  %s = fh.map "add" %p, %r : (!y, !y) -> !y
  fh.output "y", %s : !y
}

// -----

// CHECK-LABEL: "rows meet columns"
// CHECK: fh.launch @contract
// CHECK-NEXT: fh.launch @loop
!m = !fh.tensor<f32[8, 8]>
fh.entry "rows meet columns" {
  %x = fh.input "x" : !m
  %p = fh.contract %x, %x : (!m, !m) -> !m
  %t = fh.transpose %p {permutation = array<i64: 1, 0>} : (!m) -> !m
  %s = fh.map "add" %p, %t : (!m, !m) -> !m
  fh.output "y", %s : !m
}

// -----

// The square is not stored beside what it squares, and the division waits for the whole row.
// CHECK-LABEL: "a norm follows"
// CHECK: fh.kernel @contract
// CHECK: %[[P:.*]] = fh.contract
// CHECK-NEXT: fh.yield %[[P]] :
// CHECK: fh.kernel @reduce
// CHECK: fh.map "mul"
// CHECK: fh.map "div"
!m = !fh.tensor<f32[8, 8]>
fh.entry "a norm follows" {
  %x = fh.input "x" : !m
  %p = fh.contract %x, %x : (!m, !m) -> !m
  %q = fh.map "mul" %p, %p : (!m, !m) -> !m
  %s = fh.reduce "add" %q {axes = array<i64: 1>} : (!m) -> !fh.tensor<f32[8, 1]>
  %b = fh.broadcast %s : (!fh.tensor<f32[8, 1]>) -> !m
  %y = fh.map "div" %p, %b : (!m, !m) -> !m
  fh.output "y", %y : !m
}

// -----

// The sigmoid is needed here and there, but only what it is computed from is stored.
// CHECK-LABEL: "a reader computes its own copy"
// CHECK: fh.kernel @contract
// CHECK: %[[P:.*]] = fh.contract
// CHECK: %[[Y:.*]] = fh.map "mul"
// CHECK-NEXT: fh.yield %[[P]], %[[Y]] :
// CHECK: fh.kernel @cumsum
// CHECK: fh.map "sigmoid"
!m = !fh.tensor<f32[8, 8]>
fh.entry "a reader computes its own copy" {
  %x = fh.input "x" : !m
  %p = fh.contract %x, %x : (!m, !m) -> !m
  %s = fh.map "sigmoid" %p : (!m) -> !m
  %y = fh.map "mul" %p, %s : (!m, !m) -> !m
  %c = fh.cumsum %s {axis = 0} : (!m) -> !m
  fh.output "p", %p : !m
  fh.output "y", %y : !m
  fh.output "c", %c : !m
}
