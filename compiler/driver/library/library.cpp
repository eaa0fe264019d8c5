#include "compiler/driver/library/library.h"

#include "compiler/driver/arguments.h"
#include "compiler/driver/library/argument_order.h"
#include "compiler/driver/library/columns.h"
#include "compiler/driver/library/headers.h"
#include "compiler/driver/library/linking.h"
#include "compiler/driver/library/outputs.h"
#include "compiler/driver/library/saving.h"
#include "compiler/driver/objects.h"
#include "compiler/driver/program/packer.h"
#include "compiler/import/cpp/data_settings.h"
#include "compiler/import/cpp/model_source.h"
#include "compiler/ir/attributes.h"
#include "compiler/ir/build.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/instrument/top_k_head.h"
#include "compiler/passes/instrument/warnings.h"
#include "compiler/toolchain/toolchain.h"
#include "runtime/core/packed.h"
#include "runtime/session/tables.h"

#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/Module.h>

namespace fhc::library {
namespace {

namespace fs = std::filesystem;
namespace io = fh::io;

/// Embedded weights are limited to 1 GiB, because code reaches its data by 32-bit offsets, and the
/// application has data of its own too.
constexpr int64_t max_embedded_bytes = int64_t{1} << 30;

/// Drops the other entries. This runs after the passes, so that the weights and the state keep the layout of
/// the whole model.
void keep_entries(ModuleOp model, const std::vector<std::string>& names) {
  for (EntryOp entry : llvm::make_early_inc_range(model.getOps<EntryOp>()))
    if (!entry.getPacker() && !llvm::is_contained(names, entry.getName())) entry.erase();
}

void fill_optional_inputs(ModuleOp model) {
  model.walk([](InputOp input) {
    if (!attrs::optional.is_on(input)) return;
    OpBuilder builder(input);
    input.replaceAllUsesWith(GraphBuilder(builder, input.getLoc()).zeros(type_of(input)));
    input.erase();
  });
}

void require_room_to_embed(ModuleOp model) {
  const int64_t bytes = attrs::weight_bytes.of(model).getInt();
  if (bytes > max_embedded_bytes)
    throw std::runtime_error("the weights have " + std::to_string(bytes) +
                             " bytes, and --embed-weights takes at most 1 GiB; load them from their file");
}

Embedded parts_of(const io::MappedFile& packed, bool needs_records) {
  const StringRef contents = io::as_text(packed.bytes());
  fh_packed_head head{};
  std::memcpy(&head, contents.data(), sizeof head);
  return {.weights = contents.substr(head.weights_offset),
          .records = contents.substr(sizeof head, needs_records ? head.record_bytes : 0)};
}

/// Adds the model's object files to `objects`.
Footprint compile_model(Build& build, ModuleOp model, const Interface& interface, const WorkDirectory& work,
                        std::vector<std::string>& objects) {
  const BuildOptions& options = build.options;
  std::optional<io::MappedFile> packed;
  std::optional<Embedded> embedded;
  if (options.library.embeds_weights) {
    require_room_to_embed(model);
    pack_here(build, model, work / "weights.fhw");
    // Only the text library and the functions that save read the records.
    embedded = parts_of(packed.emplace(work / "weights.fhw"), options.library.has_text || trains(model));
  }
  llvm::LLVMContext context;
  const std::unique_ptr<llvm::Module> code = generate_code(model, build.target, "", context);
  const Footprint footprint =
      adapt(*code, model, interface, options.model.weights, embedded, options.library.has_text);
  build.timings.end_step("generate code");
  objects = write_objects(*code, build.target.host, build.cache, work, build.timings);
  return footprint;
}

Link model_link(const BuildOptions& options, const Interface& interface, const std::string& triple,
                std::vector<std::string> objects) {
  objects.insert(objects.end(), {runtime_archive("library", triple), runtime_archive("core", triple)});
  Link link{.triple = triple,
            .prefix = interface.prefix,
            .is_shared = options.emit == "shared",
            .inputs = objects,
            .exports = functions_in(c_pattern)};
  for (const Function& function : interface.functions) link.exports.push_back(function.identifier);
  if (options.library.has_text) llvm::append_range(link.exports, text_support);
  return link;
}

Link text_link(Link link, const fs::path& model_library) {
  link.inputs.clear();
  for (const char* part :
       {"generate", "text", "checkpoints", "onnx", "session", "settings", "support", "core"})
    link.inputs.push_back(runtime_archive(part, link.triple));
  llvm::append_range(link.inputs, runtime_dependencies(link.triple));
  link.exports = functions_in(text_pattern);
  link.model_library = model_library;
  return link;
}

} // namespace

void build_library(Build& build) {
  const BuildOptions& options = build.options;
  const Target& target = build.target;
  fh::host::FileGuard files;
  Outputs outputs(options, files);
  const std::unique_ptr<mlir::MLIRContext> context = make_context();
  std::vector<std::string> chosen = options.library.entries;
  const mlir::OwningOpRef<ModuleOp> model =
      load_model(options.model, *context, files, [&](ModuleOp graph, const fs::path& program) {
        require_source_order(graph, program, chosen);
      });
  for (const std::string& name : chosen) require_entry(*model, name);
  if (const std::optional<DataSettings> data = data_settings(*model); data && data->accumulates)
    throw std::runtime_error(
        "train.accumulate needs a program; for a library, give --set train.accumulate=1");
  if (options.library.has_text && entry_with(Role::source_encoder, *model))
    throw std::runtime_error("the text library is not for an encoder-decoder; call its entries yourself");
  if (!options.library.keeps_optional_inputs) fill_optional_inputs(*model);
  if (target.gpu && options.library.has_text) add_top_k_head(*model);
  if (EntryOp next = entry_with(Role::next_token, *model); next && llvm::is_contained(chosen, next.getName()))
    chosen.insert(chosen.end(),
                  {std::string(fh::host::top_k_head_entry), std::string(fh::host::batch::entry)});
  build.timings.end_step("compile and run the model's source");
  const std::vector<InputColumns> columns = columns_of(*model);
  bind_labels(*model);
  put_added_state_last(*model);
  build.lower(*model);
  if (!chosen.empty()) keep_entries(*model, chosen);
  warn_of_slow_paths(*model, llvm::errs());

  const WorkDirectory work;
  const Interface interface = interface_of(*model, outputs.prefix);
  std::vector<std::string> objects;
  const Footprint footprint = compile_model(build, *model, interface, work, objects);
  const auto link_as = [&](const Link& link, const fs::path& output) {
    fs::path linked = work / output.filename().native();
    link_library(link, linked);
    outputs.write(output, io::as_text(io::MappedFile(linked).bytes()));
    return linked;
  };
  const Link link = model_link(options, interface, target.host.triple, objects);
  const fs::path linked = link_as(link, outputs.library);
  const std::string c_header_name = outputs.c_header.filename();
  outputs.write(outputs.c_header, c_header(interface, footprint, columns));
  outputs.write(outputs.cpp_header, cpp_header(interface, c_header_name));
  if (options.library.has_text) {
    link_as(text_link(link, linked), outputs.text_library);
    outputs.write(outputs.text_header, text_header(interface, c_header_name));
  }

  build.timings.end_step("link");
  if (!options.library.embeds_weights) pack_here(build, *model, outputs.packed);
  outputs.commit();
}

} // namespace fhc::library
