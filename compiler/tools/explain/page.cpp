// The page is page.html, with its style, its script and the report as JSON put in. The script draws it.
#include "compiler/tools/explain/page_files.h"
#include "compiler/tools/explain/report.h"

#include <nlohmann/json.hpp>

namespace fhc::explanation {
namespace {

using Json = nlohmann::json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json each(const auto& items, const auto& convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

Json access_json(const Access& access) {
  Json object = {
      {"type", access.type}, {"space", access.space}, {"name", access.name}, {"offset", access.offset}};
  if (access.producer) object["producer"] = *access.producer;
  if (!access.why_apart.empty()) object["not_fused"] = access.why_apart;
  if (access.in_place) object["in_place"] = true;
  return object;
}

Json step_json(const Step& step, const Report& report) {
  const auto line_json = [&](const SourceLine& line) {
    return Json{{"file", line.file}, {"line", line.number}, {"text", std::string(report.text_of(line))}};
  };
  return Json{{"label", step.label},
              {"lines", abbreviate(step.lines)},
              {"source", each(step.lines, line_json)},
              {"ops", step.ops},
              {"float_operations", step.float_operations},
              {"int8_operations", step.int8_operations},
              {"bytes", step.bytes},
              {"iterations", step.iterations},
              {"note", step.note},
              {"storage", step.storage},
              {"slow_paths", step.slow_paths},
              {"grids", step.grids},
              {"estimated_seconds", or_null(step.estimated_seconds)},
              {"reads", each(step.reads, access_json)},
              {"writes", each(step.writes, access_json)}};
}

Json entry_json(const Entry& entry, const Report& report) {
  Json sizes = Json::object();
  for (const auto& [name, size] : entry.sizes) sizes[name] = size;
  const auto run_json = [](const Run& run) {
    return Json{{"first", run.first}, {"length", run.length}, {"times", run.times}};
  };
  const auto buffer_json = [](const Buffer& buffer) {
    return Json{{"type", buffer.type},   {"offset", buffer.offset}, {"bytes", buffer.bytes},
                {"first", buffer.first}, {"last", buffer.last},     {"updates", buffer.updates}};
  };
  Json arenas = Json::object();
  for (const auto& [space, arena] : entry.arenas)
    arenas[space] = Json{{"buffers", each(arena.buffers, buffer_json)},
                         {"bytes", arena.bytes},
                         {"peak_bytes", arena.peak_bytes},
                         {"peak_kernel", arena.peak_step}};
  return Json{{"name", entry.name},
              {"variant", entry.variant},
              {"sizes", std::move(sizes)},
              {"launches", or_null(entry.launches)},
              {"estimated_seconds", or_null(entry.estimated_seconds)},
              {"kernels", each(entry.steps, [&](const Step& step) { return step_json(step, report); })},
              {"runs", each(entry.runs, run_json)},
              {"arenas", std::move(arenas)}};
}

Json space_json(const Space& space) {
  const auto family_json = [](const Family& family) {
    return Json{
        {"name", family.name}, {"type", family.type}, {"bytes", family.bytes}, {"offsets", family.offsets}};
  };
  return Json{{"bytes", space.bytes}, {"tensors", each(space.families, family_json)}};
}

} // namespace

std::string as_json(const Report& report) {
  const Json json = {
      {"model", report.model},
      {"target", report.target},
      {"weights", space_json(report.weights)},
      {"state", space_json(report.state)},
      {"entries", each(report.entries, [&](const Entry& entry) { return entry_json(entry, report); })}};
  // Names, paths and source text need not be UTF-8.
  const std::string plain = json.dump(-1, ' ', false, Json::error_handler_t::replace);
  return llvm::join(llvm::split(plain, '<'), "\\u003c");
}

std::string as_page(const Report& report) {
  const std::string data = as_json(report);
  std::string page;
  StringRef rest = page_html;
  for (const auto& [mark, contents] : {std::pair<StringRef, StringRef>{"/* page.css */", page_css},
                                       {"/* report */", data},
                                       {"/* page.js */", page_js}}) {
    const auto [before, after] = rest.split(mark);
    page += before.str() + contents.str();
    rest = after;
  }
  return page + rest.str();
}

} // namespace fhc::explanation
