// How a filter, a test, a method or a function gets its arguments.
#pragma once

#include "runtime/text/jinja/budget.h"

#include <ctime>
#include <deque>
#include <span>

namespace fh::language::jinja {

/// What one rendering of a template has beside its variables.
struct Rendering {
  Budget budget;
  std::time_t now;
  std::deque<Variables> namespaces;
};

struct Arguments {
  const Value* find(std::string_view name) const;

  List positional;
  std::vector<std::pair<std::string, Value>> named;
};

class Call;

/// A row in a table of filters, tests, methods or functions.
struct Builtin {
  std::string_view name;
  /// These are Python's names, between spaces. "*" leaves the arguments to `apply`.
  std::string_view parameters;
  Value (*apply)(const Call& call);
};

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name);

class Call {
public:
  /// Checks the arguments against the parameters, and pays for reading the strings among them.
  static Value make(const Builtin& builtin, const Value& subject, const Arguments& arguments,
                    Rendering& rendering);

  /// The argument for a parameter, given by position or by name. It throws if there is none.
  const Value& operator[](std::string_view parameter) const;
  Value get(std::string_view parameter, const Value& otherwise = {}) const;
  bool flag(std::string_view parameter) const { return get(parameter).truthy(); }
  /// An argument of none counts as absent.
  Integer integer(std::string_view parameter, Integer otherwise) const;

  const Builtin& builtin;
  const Value& subject;
  const Arguments& arguments;
  Rendering& rendering;
  Budget& budget;

private:
  const Value* find(std::string_view parameter) const;
};

} // namespace fh::language::jinja
