// The page is page.html, with its style, its script and the report as JSON put in. The script draws it.
#include "compiler/tools/explain/page_files.h"
#include "compiler/tools/explain/report.h"

#include <llvm/Support/JSON.h>

namespace fhc::explanation {
namespace {

namespace json = llvm::json;

/// Names, paths and source text need not be UTF-8.
json::Value utf8(StringRef text) { return json::isUTF8(text) ? text.str() : json::fixUTF8(text); }

json::Array each(const auto& items, const auto& convert) {
  json::Array array;
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

json::Value access_json(const Access& access) {
  json::Object object{{"type", utf8(access.type)},
                      {"space", access.space},
                      {"name", utf8(access.name)},
                      {"offset", access.offset}};
  if (access.producer) object["producer"] = *access.producer;
  if (!access.why_apart.empty()) object["not_fused"] = access.why_apart;
  if (access.in_place) object["in_place"] = true;
  return object;
}

json::Value step_json(const Step& step, const Report& report) {
  const auto line_json = [&](const SourceLine& line) {
    return json::Object{
        {"file", utf8(line.file)}, {"line", line.number}, {"text", utf8(report.text_of(line))}};
  };
  return json::Object{{"label", utf8(step.label)},
                      {"lines", utf8(abbreviate(step.lines))},
                      {"source", each(step.lines, line_json)},
                      {"ops", step.ops},
                      {"float_operations", step.float_operations},
                      {"int8_operations", step.int8_operations},
                      {"bytes", step.bytes},
                      {"iterations", step.iterations},
                      {"note", step.note},
                      {"storage", step.storage},
                      {"slow_paths", each(step.slow_paths, utf8)},
                      {"grids", step.grids},
                      {"estimated_seconds", step.estimated_seconds},
                      {"reads", each(step.reads, access_json)},
                      {"writes", each(step.writes, access_json)}};
}

json::Value entry_json(const Entry& entry, const Report& report) {
  json::Object sizes;
  for (const auto& [name, size] : entry.sizes) sizes[name] = size;
  const auto run_json = [](const Run& run) {
    return json::Object{{"first", run.first}, {"length", run.length}, {"times", run.times}};
  };
  const auto buffer_json = [](const Buffer& buffer) {
    return json::Object{{"type", utf8(buffer.type)}, {"offset", buffer.offset}, {"bytes", buffer.bytes},
                        {"first", buffer.first},     {"last", buffer.last},     {"updates", buffer.updates}};
  };
  json::Object arenas;
  for (const auto& [space, arena] : entry.arenas)
    arenas[space] = json::Object{{"buffers", each(arena.buffers, buffer_json)},
                                 {"bytes", arena.bytes},
                                 {"peak_bytes", arena.peak_bytes},
                                 {"peak_kernel", arena.peak_step}};
  return json::Object{
      {"name", utf8(entry.name)},
      {"variant", utf8(entry.variant)},
      {"sizes", std::move(sizes)},
      {"launches", entry.launches},
      {"estimated_seconds", entry.estimated_seconds},
      {"kernels", each(entry.steps, [&](const Step& step) { return step_json(step, report); })},
      {"runs", each(entry.runs, run_json)},
      {"arenas", std::move(arenas)}};
}

json::Value space_json(const Space& space) {
  const auto family_json = [](const Family& family) {
    return json::Object{{"name", utf8(family.name)},
                        {"type", utf8(family.type)},
                        {"bytes", family.bytes},
                        {"offsets", json::Array(family.offsets)}};
  };
  return json::Object{{"bytes", space.bytes}, {"tensors", each(space.families, family_json)}};
}

} // namespace

std::string as_json(const Report& report) {
  std::string plain;
  llvm::raw_string_ostream(plain) << json::Value(json::Object{
      {"model", utf8(report.model)},
      {"target", report.target},
      {"weights", space_json(report.weights)},
      {"state", space_json(report.state)},
      {"entries", each(report.entries, [&](const Entry& entry) { return entry_json(entry, report); })}});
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
