#pragma once

#include <cstdint>
#include <string>

namespace fh::serving {

/// Writes the server's figures in Prometheus's text format.
struct Metrics {
  void describe(const std::string& name, const std::string& type, const std::string& help) {
    text += "# HELP fhc_" + name + " " + help + "\n# TYPE fhc_" + name + " " + type + "\n";
  }
  void sample(const std::string& name, auto value) {
    text += "fhc_" + name + " " + std::to_string(value) + "\n";
  }
  void add(const std::string& name, int64_t value, const std::string& help) {
    describe(name, name.ends_with("_total") ? "counter" : "gauge", help);
    sample(name, value);
  }

  std::string text;
};

} // namespace fh::serving
