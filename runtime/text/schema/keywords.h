#pragma once

#include "runtime/text/schema/document.h"

namespace fh::language::schema {

/// Throws unless the node is a schema whose own keywords are all enforced or mere notes, and have values of
/// the right kinds. It does not look into the schemas that they hold.
void check_keywords(const Node& schema);

/// Tells whether a schema's `type`, which it may lack, lists this name.
bool allows_type(const Node& schema, std::string_view name);

} // namespace fh::language::schema
