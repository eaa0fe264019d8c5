// Reaching into a value: its attributes, items, slices and elements.
#pragma once

#include "runtime/text/jinja/budget.h"

namespace fh::language::jinja {

/// `object.name` prefers a method to an entry of that name, and `object[key]` the entry. So for a schema with
/// the key "items", `schema.items` is the method.
Value attribute(const Value& object, const Value& name, Budget& budget);
Value item(const Value& object, const Value& key, Budget& budget);

Value slice(const Value& object, const Value& start, const Value& stop, const Value& step, Budget& budget);

/// What a loop over the value would visit: elements, a dictionary's keys, or a string's characters.
List elements_of(const Value& value, Budget& budget);
/// A tuple of the key and the value for each entry.
List items_of(const Dictionary& dictionary, Budget& budget);
Integer length_of(const Value& value);

} // namespace fh::language::jinja
