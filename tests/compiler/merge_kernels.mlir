// RUN: fh-opt %s --fh-fuse --fh-merge-kernels | FileCheck %s

!m = !fh.tensor<f32[8, 8]>
!n = !fh.tensor<f32[8, 9]>

// CHECK: fh.launch @[[SAME:[a-z_0-9]*]](
// CHECK-NEXT: fh.launch @[[SAME]](
// CHECK-COUNT-4: fh.kernel
// CHECK-NOT: fh.kernel
fh.entry "e" {
  %x = fh.input "x" : !m
  %y = fh.input "y" : !m
  %z = fh.input "z" : !n
  %a = fh.map "sub" %x, %y : (!m, !m) -> !m
  %other_arguments = fh.map "sub" %y, %x : (!m, !m) -> !m
  %other_function = fh.map "add" %x, %y : (!m, !m) -> !m
  %one_argument = fh.map "sub" %x, %x : (!m, !m) -> !m
  %other_type = fh.map "sub" %z, %z : (!n, !n) -> !n
  fh.output "a", %a : !m
  fh.output "b", %other_arguments : !m
  fh.output "c", %other_function : !m
  fh.output "d", %one_argument : !m
  fh.output "e", %other_type : !n
}
