#include "tests/ptxsim/driver/statistics.h"

#include "tests/ptxsim/error.h"

#include <cstdio>

namespace ptxsim {
namespace {

constexpr std::pair<const char*, uint64_t PtxsimCounters::*> fields[] = {
    {"launches", &PtxsimCounters::launches},
    {"graph_launches", &PtxsimCounters::graph_launches},
    {"instructions", &PtxsimCounters::instructions},
    {"global_bytes_loaded", &PtxsimCounters::global_bytes_loaded},
    {"global_bytes_stored", &PtxsimCounters::global_bytes_stored},
    {"sectors_loaded", &PtxsimCounters::sectors_loaded},
    {"sectors_stored", &PtxsimCounters::sectors_stored},
    {"shared_bytes_loaded", &PtxsimCounters::shared_bytes_loaded},
    {"shared_bytes_stored", &PtxsimCounters::shared_bytes_stored},
    {"bank_conflicts", &PtxsimCounters::bank_conflicts},
    {"local_bytes", &PtxsimCounters::local_bytes},
    {"bytes_to_device", &PtxsimCounters::bytes_to_device},
    {"bytes_to_host", &PtxsimCounters::bytes_to_host},
};
static_assert(std::size(fields) * sizeof(uint64_t) == sizeof(PtxsimCounters));

std::string as_json(const PtxsimCounters& counters) {
  std::string text;
  for (const auto& [name, field] : fields)
    text += join({text.empty() ? "{\"" : ", \"", name, "\": ", counters.*field});
  return text + "}";
}

void append_item(std::string& list, Message item) { list += (list.empty() ? "\n  " : ",\n  ") + join(item); }

} // namespace

PtxsimCounters Statistics::total() const {
  PtxsimCounters sum = other;
  for (const auto& [kernel, record] : kernels)
    for (const auto& [name, field] : fields) sum.*field += record.counters.*field;
  return sum;
}

void Statistics::write(const char* path) const {
  // The name of a kernel has nothing that JSON would escape.
  std::string counted, conflicts, launches, freed;
  for (const auto& [kernel, record] : kernels) {
    append_item(counted, {"\"", kernel, "\": ", as_json(record.counters)});
    for (const auto& [line, count] : record.conflicts)
      append_item(conflicts,
                  {R"({"kernel": ")", kernel, R"(", "line": )", line, R"(, "count": )", count, "}"});
  }
  for (const Grid& grid : grids)
    append_item(launches, {R"({"kernel": ")", grid.kernel, R"(", "blocks": )", grid.blocks,
                           R"(, "threads": )", grid.threads, R"(, "shared_bytes": )", grid.shared_bytes,
                           R"(, "overlaps": )", grid.overlaps ? "true}" : "false}"});
  for (const auto& [bytes, sectors] : allocations)
    append_item(freed, {R"({"bytes": )", bytes, R"(, "sectors_loaded": )", sectors, "}"});
  const std::string text = join({"{\"device\": ", device, ",\n \"total\": ", as_json(total()),
                                 ",\n \"kernels\": {", counted, "},\n \"bank_conflicts\": [", conflicts,
                                 "],\n \"launches\": [", launches, "],\n \"allocations\": [", freed, "]}\n"});
  std::FILE* file = std::fopen(path, "w");
  const bool written = file != nullptr && std::fputs(text.c_str(), file) >= 0;
  if ((file != nullptr && std::fclose(file) != 0) || !written)
    std::fprintf(stderr, "ptxsim: cannot write the counters to %s\n", path);
}

} // namespace ptxsim
