// A library's headers: the patterns of runtime/library, with its prefix and its entries.
#pragma once

#include "compiler/driver/library/code.h"
#include "compiler/driver/library/columns.h"

namespace fhc::library {

std::string c_header(const Interface& interface, const Footprint& footprint, ArrayRef<InputColumns> columns);

/// These two include the C header by the name of its file.
std::string cpp_header(const Interface& interface, StringRef c_header_name);
std::string text_header(const Interface& interface, StringRef c_header_name);

} // namespace fhc::library
