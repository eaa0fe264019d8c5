// RUN: fh-opt %s --fh-derive-checks | FileCheck %s

!cache = !fh.tensor<f32[100]>
!chunk = !fh.tensor<f32[T(1, 8)]>
!ids = !fh.tensor<i32[T(1, 8)]>

// CHECK-LABEL: fh.entry "past the end"
// CHECK-SAME: size_checks = {{\[}}[#fh.dim<T(1, 8) + past(0, 99)>, #fh.dim<100>]]
// CHECK-SAME: sizes = [#fh.dim<T(1, 8)>, #fh.dim<past(0, 99)>]
fh.entry "past the end" {
  %x = fh.input "x" : !chunk
  %c = fh.input "c" : !cache
  %u = fh.update %c, %x {axis = 0, start = #fh.dim<past(0, 99)>} : (!cache, !chunk) -> !cache
}

// CHECK-LABEL: fh.entry "too short"
// CHECK-SAME: size_checks = {{\[}}[#fh.dim<3>, #fh.dim<T(1, 8)>]]
fh.entry "too short" {
  %x = fh.input "x" : !chunk
  %s = fh.slice %x {axis = 0, start = #fh.dim<0>, step = 1} : (!chunk) -> !fh.tensor<f32[3]>
}

// CHECK-LABEL: fh.entry "always fits"
// CHECK-SAME: size_checks = []
fh.entry "always fits" {
  %c = fh.input "c" : !cache
  %s = fh.slice %c {axis = 0, start = #fh.dim<92>, step = 1} : (!cache) -> !chunk
}

// CHECK-LABEL: fh.entry "given indices"
// CHECK-SAME: index_checks = {{\[}}["ids", #fh.dim<100>]]
fh.entry "given indices" {
  %c = fh.input "c" : !cache
  %i = fh.input "ids" : !ids
  %g = fh.gather %c, %i {axis = 0, batch_rank = 0} : (!cache, !ids) -> !chunk
}

// CHECK-LABEL: fh.entry "sliced indices"
// CHECK-SAME: index_checks = {{\[}}["ids", #fh.dim<100>, #fh.dim<T(1, 8) - 1>,
fh.entry "sliced indices" {
  %c = fh.input "c" : !cache
  %i = fh.input "ids" : !ids
  %s = fh.slice %i {axis = 0, start = #fh.dim<1>, step = 1} : (!ids) -> !fh.tensor<i32[T(1, 8) - 1]>
  %g = fh.gather %c, %s {axis = 0, batch_rank = 0}
      : (!cache, !fh.tensor<i32[T(1, 8) - 1]>) -> !fh.tensor<f32[T(1, 8) - 1]>
}

// CHECK-LABEL: fh.entry "computed indices"
// CHECK-SAME: index_checks = []
fh.entry "computed indices" {
  %c = fh.input "c" : !cache
  %i = fh.input "ids" : !ids
  %n = fh.map "abs" %i : (!ids) -> !ids
  %g = fh.gather %c, %n {axis = 0, batch_rank = 0} : (!cache, !ids) -> !chunk
}
