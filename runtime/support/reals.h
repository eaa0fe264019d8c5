// Floating-point elements of any type, at any alignment.
#pragma once

#include "runtime/support/tensor.h"

namespace fh::io {

inline bool is_real(fh_dtype dtype) { return dtype <= FH_F16; }

/// Is `to` a wider float, which holds every value of `from`?
bool widens(fh_dtype from, fh_dtype to);

double load_real(Bytes elements, fh_dtype dtype, size_t index = 0);
/// `dtype` is f64, f32 or, for a whole value, i32.
void store_real(std::span<std::byte> elements, fh_dtype dtype, size_t index, double value);
/// `to` is f64 or f32.
void convert_reals(Bytes source, fh_dtype from, std::span<std::byte> destination, fh_dtype to);

/// The fewest digits that give the value back, in f64 if that is `dtype` and otherwise in f32.
std::string real_text(double value, fh_dtype dtype = FH_F64);
/// Formats the value as printf's %g does, with this many significant digits.
std::string rounded_text(double value, int digits);

} // namespace fh::io
