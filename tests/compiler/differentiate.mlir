// RUN: fh-opt %s --split-input-file --fh-differentiate --fh-simplify --verify-diagnostics | FileCheck %s

!v = !fh.tensor<f32[4]>
!one = !fh.tensor<f32[1]>
!s = !fh.tensor<f32[]>

// CHECK-LABEL: "the backward graph reads the forward one"
// CHECK: %[[E:.*]] = fh.map "exp"
// CHECK-NOT: "exp"
// CHECK-NOT: fh.grad
// CHECK: fh.output "dx"
fh.entry "the backward graph reads the forward one" {
  %x = fh.input "x" : !s
  %e = fh.map "exp" %x : (!s) -> !s
  %dx = fh.grad %e, %x : (!s, !s) -> !s
  fh.output "dx", %dx : !s
  fh.output "y", %e : !s
}

// CHECK-LABEL: "the gradients of a split are joined, not padded and added"
// CHECK-NOT: "add" %{{.*}}, %
// CHECK: %[[DX:.*]] = fh.concat
// CHECK-NEXT: fh.output "dx", %[[DX]]
fh.entry "the gradients of a split are joined, not padded and added" {
  %x = fh.input "x" : !fh.tensor<f32[2]>
  %a = fh.slice %x {axis = 0, start = #fh.dim<0>, step = 1} : (!fh.tensor<f32[2]>) -> !one
  %b = fh.slice %x {axis = 0, start = #fh.dim<1>, step = 1} : (!fh.tensor<f32[2]>) -> !one
  %p = fh.map "mul" %a, %b : (!one, !one) -> !one
  %loss = fh.reshape %p : (!one) -> !s
  %dx = fh.grad %loss, %x : (!s, !fh.tensor<f32[2]>) -> !fh.tensor<f32[2]>
  fh.output "dx", %dx : !fh.tensor<f32[2]>
}

// CHECK-LABEL: "a marked block is computed twice"
// CHECK: %[[X:.*]] = fh.input
// CHECK: fh.map "tanh" %[[X]]
// CHECK: %[[AGAIN:.*]] = fh.optimization_barrier %[[X]]
// CHECK: fh.map "tanh" %[[AGAIN]]
// CHECK-NOT: fh.recompute
fh.entry "a marked block is computed twice" {
  %x = fh.input "x" : !one
  %t = fh.map "tanh" %x : (!one) -> !one
  %y = fh.recompute %t, %x : (!one, !one) -> !one
  %loss = fh.reshape %y : (!one) -> !s
  %dx = fh.grad %loss, %x : (!s, !one) -> !one
  fh.output "y", %y : !one
  fh.output "dx", %dx : !one
}

// CHECK-LABEL: "a scan keeps its carries, and another runs the other way"
// CHECK: %[[FORWARD:.*]]:2 = fh.scan {{.*}} {carried = 1 : i64} :
// CHECK: fh.scan {{.*}}%[[FORWARD]]#1{{.*}} {carried = 1 : i64, reverse}
// CHECK-NOT: fh.scan
fh.entry "a scan keeps its carries, and another runs the other way" {
  %start = fh.input "start" : !s
  %x = fh.input "x" : !v
  %last = fh.scan %start, %x {carried = 1} : (!s, !v) -> !s {
  ^step(%h: !s, %now: !s):
    %next = fh.map "mul" %h, %now : (!s, !s) -> !s
    fh.yield %next : !s
  }
  %dx = fh.grad %last, %x : (!s, !v) -> !v
  fh.output "last", %last : !s
  fh.output "dx", %dx : !v
}

// -----

!s = !fh.tensor<f32[]>
fh.parameter @used : !s
fh.parameter @stopped : !s

// CHECK-LABEL: "a parameter that the loss does not reach"
// CHECK: %[[ZERO:.*]] = fh.constant(0.0
// CHECK: fh.output "stopped", %[[ZERO]]
fh.entry "a parameter that the loss does not reach" {
  %a = fh.read @used : !s
  // expected-warning @+1 {{the loss does not depend on 'stopped', so its gradient is zero}}
  %b = fh.read @stopped : !s
  %c = fh.stop_gradient %b : (!s) -> !s
  %loss = fh.map "mul" %a, %c : (!s, !s) -> !s
  %d:2 = fh.grad %loss, %a, %b : (!s, !s, !s) -> (!s, !s)
  fh.output "used", %d#0 : !s
  fh.output "stopped", %d#1 : !s
}

// -----

!q = !fh.tensor<f32[1, 1, 1]>
!s = !fh.tensor<f32[]>

// CHECK-LABEL: "attention has a backward op, which has no rule itself"
// CHECK: fh.attention_grad
fh.entry "attention has a backward op, which has no rule itself" {
  %x = fh.input "x" : !q
  // expected-error @+1 {{there is no gradient rule for attention_grad}}
  %y = fh.attention %x, %x, %x : (!q, !q, !q) -> !q
  %loss = fh.reshape %y : (!q) -> !s
  %dx = fh.grad %loss, %x : (!s, !q) -> !q
  %slope = fh.reshape %dx : (!q) -> !s
  %ddx = fh.grad %slope, %x : (!s, !q) -> !q
  fh.output "ddx", %ddx : !q
}

// -----

!q = !fh.tensor<f32[2, 2, 2]>
!one = !fh.tensor<f32[1, 1, 1]>
!s = !fh.tensor<f32[]>

// CHECK-LABEL: "a mask learns even if it is the result of another attention"
// CHECK-NOT: fh.attention
// CHECK: fh.map "exp"
// CHECK-NOT: fh.attention
// CHECK: fh.map "exp"
// CHECK-NOT: fh.attention
// CHECK: fh.output "dx"
fh.entry "a mask learns even if it is the result of another attention" {
  %x = fh.input "x" : !q
  %q = fh.input "q" : !q
  %mask = fh.attention %q, %q, %q, %x : (!q, !q, !q, !q) -> !q
  %y = fh.attention %q, %q, %q, %mask : (!q, !q, !q, !q) -> !q
  %sum = fh.reduce "add" %y {axes = array<i64: 0, 1, 2>} : (!q) -> !one
  %loss = fh.reshape %sum : (!one) -> !s
  %dx = fh.grad %loss, %x : (!s, !q) -> !q
  fh.output "dx", %dx : !q
}
