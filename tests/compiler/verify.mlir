// RUN: fh-opt %s --split-input-file --verify-diagnostics

fh.entry "shapes differ" {
  %a = fh.input "a" : !fh.tensor<f32[2, 3]>
  %b = fh.input "b" : !fh.tensor<f32[3, 2]>
  // expected-error @+1 {{add: f32[2, 3] and f32[3, 2] differ in shape}}
  %c = fh.map "add" %a, %b : (!fh.tensor<f32[2, 3]>, !fh.tensor<f32[3, 2]>) -> !fh.tensor<f32[2, 3]>
}

// -----

fh.entry "wrong result" {
  %a = fh.input "a" : !fh.tensor<f32[2, 3]>
  // expected-error @+1 {{the result must be f32[2, 2], but is declared as f32[3, 3]}}
  %c = fh.contract %a, %a : (!fh.tensor<f32[2, 3]>, !fh.tensor<f32[2, 3]>) -> !fh.tensor<f32[3, 3]>
}

// -----

fh.entry "out of range at every size" {
  %a = fh.input "a" : !fh.tensor<f32[T(1, 8)]>
  // expected-error @+1 {{slice: the range from 7 to 9 is not within axis 0 of f32[T]}}
  %c = fh.slice %a {axis = 0, start = #fh.dim<7>, step = 1} : (!fh.tensor<f32[T(1, 8)]>) -> !fh.tensor<f32[2]>
}

// -----

fh.entry "unknown function" {
  %a = fh.input "a" : !fh.tensor<f32[2]>
  // expected-error @+1 {{the name of an element-wise function}}
  %c = fh.map "frob" %a : (!fh.tensor<f32[2]>) -> !fh.tensor<f32[2]>
}

// -----

fh.entry "wrong kind of number" {
  // expected-error @+1 {{a floating-point number cannot stand for i32}}
  %c = fh.constant(1.5) : !fh.tensor<i32[]>
}

// -----

fh.parameter @w : !fh.tensor<f32[2]>
fh.entry "written to nowhere" {
  %w = fh.read @w : !fh.tensor<f32[2]>
  // expected-error @+1 {{names no parameter or state}}
  fh.write @v, %w : !fh.tensor<f32[2]>
}

// -----

fh.state @s : !fh.tensor<f32[2]>
fh.entry "read as another type" {
  // expected-error @+1 {{names no parameter or state of the type}}
  %s = fh.read @s : !fh.tensor<f32[3]>
}

// -----

fh.entry "too large" {
  // expected-error @+1 {{over the limit of 256 TiB}}
  %a = fh.input "a" : !fh.tensor<f32[10000000, 10000000]>
}
