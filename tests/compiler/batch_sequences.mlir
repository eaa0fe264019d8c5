// RUN: fh-opt --fh-mark-sequences --fh-batch-sequences %s | FileCheck %s

!tokens = !fh.tensor<i32[T(1, 8)]>
!rows = !fh.tensor<f32[T(1, 8), 4]>
!cache = !fh.tensor<f32[32, 4]>
!weight = !fh.tensor<f32[4, 4]>
!row = !fh.tensor<f32[1, 4]>

module attributes {fh.slots = 3} {
  fh.parameter @table : !weight
  // CHECK: fh.state @cache {{.*}}per_sequence, token_axis = 0
  fh.state @cache : !cache
  // CHECK: fh.state @total : !fh.tensor<f32[1, 4]> {per_sequence}
  fh.state @total : !row

  // CHECK: fh.entry "next" {{.*}}slot = #fh.dim<slot(0, 2)>
  fh.entry "next" attributes {role = #fh.role<next_token>} {
    %tokens = fh.input "tokens" : !tokens
    %table = fh.read @table : !weight
    %x = fh.gather %table, %tokens {axis = 0, batch_rank = 0} : (!weight, !tokens) -> !rows
    %y = fh.contract %x, %table : (!rows, !weight) -> !rows
    %old = fh.read @cache : !cache
    %new = fh.update %old, %y {axis = 0, start = #fh.dim<past(0, 31)>} : (!cache, !rows) -> !cache
    %sum = fh.reduce "add" %new {axes = array<i64: 0>} : (!cache) -> !row
    %logits = fh.contract %sum, %table : (!row, !weight) -> !row
    %before = fh.read @total : !row
    %after = fh.map "add" %before, %logits : (!row, !row) -> !row
    fh.write @cache, %new : !cache
    fh.write @total, %after : !row
    fh.output "logits", %logits : !row
  }
}

// Both matmuls are outside the loops: one on all tokens, and one on a row for each sequence.
// CHECK-LABEL: fh.entry "(batch) next"
// CHECK: fh.contract {{.*}} -> !fh.tensor<f32[fh_rows(1, 8), 4]>
// CHECK: fh.loop {{.*}}count = #fh.dim<fh_singles(0, 3)>{{.*}}history = #fh.dim<past(0, 31)>
// CHECK: fh.slice {{.*}}start = #fh.dim<fh_sequence(0, 2)>{{.*}} -> !fh.tensor<f32[1, 4]>
// CHECK: fh.loop {{.*}}first_sequence = #fh.dim<fh_singles(0, 3)>
// CHECK: fh.slice {{.*}}start = #fh.dim<fh_first_row(0, 7)>{{.*}} -> !fh.tensor<f32[T(2, 8), 4]>
// CHECK: fh.contract {{.*}} -> !fh.tensor<f32[fh_sequences(1, 3), 1, 4]>
// CHECK: fh.loop
// CHECK: fh.map "add"
// CHECK: fh.output "logits"
