// RUN: fh-opt %s --fh-pack-weights --fh-pack-in-call --target=x86-64-v3 | FileCheck %s
// RUN: fh-opt %s --fh-pack-weights --target=x86-64-v4 | FileCheck %s --check-prefix=WIDE

!stored = !fh.tensor<f16[40, 8]>
!w = !fh.tensor<f32[40, 8]>
!x = !fh.tensor<f32[3, 8]>
!y = !fh.tensor<f32[3, 40]>
!ids = !fh.tensor<i32[3]>

// CHECK: @tied {{.*}} {packed = !fh.tensor<f16[3, 8, 16]>, packer = "f16[40, 8] to panels of 16"}
// WIDE: @tied {{.*}} {packed = !fh.tensor<f16[2, 8, 32]>
fh.parameter @tied : !stored
// CHECK: @transposed {{.*}} {packed = !fh.tensor<f32[1, 40, 16]>, packer = "f32[40, 8] transposed to panels of 16"}
fh.parameter @transposed : !w
// CHECK: @table : !fh.tensor<f32[40, 8]>{{$}}
fh.parameter @table : !w

// The lookup reads the same packed copy as the contraction.
// CHECK-LABEL: fh.entry "tied"
// CHECK: %[[P:.*]] = fh.read @tied : !fh.tensor<f16[3, 8, 16]>
// CHECK-NEXT: %[[U:.*]] = fh.unpack %[[P]]
// CHECK-NEXT: %[[W:.*]] = fh.convert %[[U]]
// CHECK-NEXT: fh.gather %[[W]]
// CHECK-NEXT: fh.contract %{{.*}}, %[[W]]
fh.entry "tied" {
  %i = fh.input "ids" : !ids
  %s = fh.read @tied : !stored
  %w = fh.convert %s : (!stored) -> !w
  %x = fh.gather %w, %i {axis = 0, batch_rank = 0} : (!w, !ids) -> !x
  %y = fh.contract %x, %w : (!x, !w) -> !y
}

// CHECK-LABEL: fh.entry "others"
// CHECK: fh.unpack {{.*}} -> !fh.tensor<f32[8, 40]>
// CHECK: fh.read @table : !fh.tensor<f32[40, 8]>
fh.entry "others" {
  %y = fh.input "y" : !y
  %i = fh.input "ids" : !ids
  %w = fh.read @transposed : !w
  %t = fh.transpose %w {permutation = array<i64: 1, 0>} : (!w) -> !fh.tensor<f32[8, 40]>
  %x = fh.contract %y, %t : (!y, !fh.tensor<f32[8, 40]>) -> !x
  %table = fh.read @table : !w
  %g = fh.gather %table, %i {axis = 0, batch_rank = 0} : (!w, !ids) -> !x
}

// CHECK-LABEL: fh.entry "before a scan"
// CHECK: %[[U:.*]] = fh.unpack {{.*}} : (!fh.tensor<f32[3, 8, 16]>)
// CHECK-NEXT: fh.scan
// CHECK: fh.contract %{{.*}}, %[[U]]
fh.entry "before a scan" {
  %w = fh.input "w" : !w
  %x = fh.input "x" : !x
  %y = fh.scan %x {carried = 0} : (!x) -> !y {
  ^step(%row: !fh.tensor<f32[8]>):
    %p = fh.contract %row, %w : (!fh.tensor<f32[8]>, !w) -> !fh.tensor<f32[40]>
    fh.yield %p : !fh.tensor<f32[40]>
  }
}

// CHECK-LABEL: fh.entry "f16[40, 8] to panels of 16" attributes {packer}
// CHECK: fh.concat {{.*}} -> !fh.tensor<f16[48, 8]>
// CHECK: fh.output "packed", {{.*}} : !fh.tensor<f16[3, 8, 16]>
