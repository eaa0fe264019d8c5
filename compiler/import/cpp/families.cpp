#include "compiler/import/cpp/families.h"

#include "compiler/toolchain/toolchain.h"
#include "runtime/checkpoints/checkpoint.h"
#include "runtime/support/excerpt.h"
#include "runtime/support/nearest.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringRef.h>

#include <iostream>

namespace fhc {
namespace {

namespace fs = std::filesystem;
namespace io = fh::io;

/// A setting in which a checkpoint may state its family.
struct FamilyKey {
  const char* setting;
  const char* column; ///< the list of the table in which its value is looked up
  const char* words;  ///< for messages
};

/// The first whose value is in the table decides.
constexpr std::array family_keys = {FamilyKey{"model_type", "model_type", "model_type"},
                                    FamilyKey{"text_config.model_type", "model_type", "text model"},
                                    FamilyKey{"general.architecture", "gguf", "GGUF architecture"},
                                    FamilyKey{"architecture", "timm", "architecture"}};

constexpr const char* porting_advice = "\nName a model's file yourself (to `fhc quantize`, with --model). "
                                       "docs/porting.md says how to write one.";

struct Family {
  std::string file;
  std::string column;
  std::string name;
};

std::vector<Family> read_families() {
  std::vector<Family> families;
  // The keys come flattened, as in "llama.cpp.gguf.0".
  for (const auto& [key, name] : io::read_settings(family_table())) {
    const auto [file, column] = llvm::StringRef(key).rsplit('.').first.rsplit('.');
    families.push_back({file.str(), column.str(), name});
  }
  return families;
}

[[noreturn]] void reject_family(const ModelOptions& options, const io::Settings& stated,
                                const std::vector<Family>& families) {
  std::string described;
  std::string name;
  for (const FamilyKey& key : family_keys) {
    if (!stated.contains(key.setting)) continue;
    name = stated.at(key.setting);
    described.append(described.empty() ? "the " : " and the ")
        .append(key.words)
        .append(" " + io::excerpt(name));
  }
  const std::string start = "no model comes with fhc for " + options.weights.string() + ", which ";
  if (described.empty()) throw std::runtime_error(start + "states no model_type" + porting_advice);

  std::vector<std::string> names;
  for (const Family& family : families)
    if (!llvm::is_contained(names, family.name)) names.push_back(family.name);
  const auto namesake = std::ranges::find(families, name, &Family::name);
  const std::string hint =
      namesake == families.end()
          ? io::suggest(name, names)
          : "; " + namesake->file + " reads that family only from another kind of checkpoint";
  throw std::runtime_error(start + "has " + described + hint + porting_advice);
}

} // namespace

fs::path family_table() { return installation() / "share/fhc/models/families.toml"; }

fs::path source_of_family(const ModelOptions& options, io::Settings stated) {
  if (!options.config.empty()) stated = io::read_settings(options.config, stated);
  for (const std::string& assignment : options.assignments) stated = io::parse_assignment(assignment, stated);
  const std::vector<Family> families = read_families();
  for (const FamilyKey& key : family_keys)
    for (const Family& family : families)
      if (family.column == key.column && stated.contains(key.setting) &&
          stated.at(key.setting) == family.name)
        return family_table().parent_path() / family.file;
  reject_family(options, stated, families);
}

fs::path choose_source(const ModelOptions& options, const io::Checkpoint& checkpoint) {
  // What was tuned keeps the config.json of the pretrained model. What was trained from seeded values has
  // only its run's settings, and a model_type among those does not prove which file read it.
  io::Settings stated = checkpoint.settings();
  if (stated.empty() && checkpoint.is_trained_by_fhc())
    throw std::runtime_error(options.weights.string() +
                             " was not tuned from a pretrained model, so it has no family; name the model's "
                             "file that it was trained with (to `fhc quantize`, with --model)");
  fs::path source = source_of_family(options, std::move(stated));
  std::cerr << "fhc: the model is " << source.string() << '\n';
  return source;
}

} // namespace fhc
