// RUN: fh-opt %s --split-input-file --fh-fuse --fh-merge-kernels | FileCheck %s

!m = !fh.tensor<f32[8, 8]>
!n = !fh.tensor<f32[8, 9]>

// No two share an input, which would join them into one loop.
// CHECK: fh.launch @[[SAME:[a-z_0-9]*]](
// CHECK-NEXT: fh.launch @[[SAME]](
// CHECK-COUNT-4: fh.kernel
// CHECK-NOT: fh.kernel
fh.entry "e" {
  %1 = fh.input "1" : !m
  %2 = fh.input "2" : !m
  %3 = fh.input "3" : !m
  %4 = fh.input "4" : !m
  %5 = fh.input "5" : !m
  %6 = fh.input "6" : !m
  %7 = fh.input "7" : !m
  %z = fh.input "z" : !n
  %a = fh.map "sub" %1, %2 : (!m, !m) -> !m
  %other_arguments = fh.map "sub" %4, %3 : (!m, !m) -> !m
  %other_function = fh.map "add" %5, %6 : (!m, !m) -> !m
  %one_argument = fh.map "sub" %7, %7 : (!m, !m) -> !m
  %other_type = fh.map "sub" %z, %z : (!n, !n) -> !n
  fh.output "a", %a : !m
  fh.output "b", %other_arguments : !m
  fh.output "c", %other_function : !m
  fh.output "d", %one_argument : !m
  fh.output "e", %other_type : !n
}

// -----

!m = !fh.tensor<f32[8, 8]>

// CHECK-LABEL: fh.kernel @for_a_team
// CHECK: fh.kernel @for_one_thread
fh.kernel @for_a_team {
^bb0(%x: !m):
  fh.yield %x : !m
}
fh.kernel @for_one_thread attributes {single_threaded} {
^bb0(%x: !m):
  fh.yield %x : !m
}
