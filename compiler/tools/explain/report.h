// What `fhc explain` finds out about a model, before it is put into words or pictures.
#pragma once

#include "codegen/cuda/program.h"
#include "compiler/ir/source_lines.h"

#include <map>

namespace fhc::explanation {

using Sizes = std::map<std::string, int64_t>;

/// A tensor that a kernel reads or writes.
struct Access {
  std::string type;
  std::string space; ///< as in the dialect's places
  std::string name;  ///< outside an arena
  int64_t offset = 0;
  std::optional<size_t> producer; ///< the step that wrote a tensor which is read
  std::string why_apart;          ///< why the producer was not fused with this step
  bool in_place = false;          ///< whether a result overwrites one of the operands
};

/// A launch of a kernel.
struct Step {
  std::string kernel;
  std::string label;
  SmallVector<SourceLine> lines;
  std::string ops; ///< "3 contract, 4 mul"
  double float_operations = 0;
  double int8_operations = 0;
  double bytes = 0;
  int64_t iterations = 1; ///< of the loops around it; the figures above are for one
  std::string note;
  std::vector<std::string> storage = {}; ///< of the weights, keys and values: "bf16 in panels of 16"
  std::vector<std::string> slow_paths = {};
  std::string grids;                                      ///< on a GPU
  std::optional<double> estimated_seconds = std::nullopt; ///< likewise
  std::vector<Access> reads;
  std::vector<Access> writes;
};

/// The `length` steps from `first` on come `times` times in a row, each time with other operands.
struct Run {
  size_t first;
  size_t length;
  size_t times;
};

/// Room in an arena, from the step that fills it to the last that reads it.
struct Buffer {
  std::string type;
  int64_t offset;
  int64_t bytes;
  size_t first;
  size_t last;
  int64_t updates = 0; ///< in place
};

struct Arena {
  std::vector<Buffer> buffers;
  int64_t bytes = 0;
  int64_t peak_bytes = 0; ///< the most that is live at a time
  size_t peak_step = 0;
};

struct Entry {
  std::string name;
  std::string variant; ///< "T = 1"
  Sizes sizes;
  std::vector<Step> steps;
  std::vector<Run> runs;               ///< cover the steps
  std::map<std::string, Arena> arenas; ///< by their spaces
  // On a GPU:
  std::optional<int64_t> launches = std::nullopt;
  std::optional<double> estimated_seconds = std::nullopt;
};

/// Parameters or state of one type whose names differ only in their numbers.
struct Family {
  std::string name; ///< "layers.*.weight"
  std::string type;
  int64_t bytes; ///< of each
  std::vector<int64_t> offsets;
};

struct Space {
  int64_t bytes = 0;
  std::vector<Family> families;
};

struct Report {
  std::string model;
  std::string target;
  Space weights;
  Space state;
  std::vector<Entry> entries;
  std::map<std::string, std::vector<std::string>, std::less<>> sources; ///< the lines of each file

  /// Gives the line without its indentation, or nothing if the file cannot be read.
  StringRef text_of(const SourceLine& line) const;
};

/// Keeps the given sizes, and makes each other as large as the entry allows, beginning with those of its
/// inputs. Throws if the entry refuses the result.
Sizes choose_sizes(EntryOp entry, const Sizes& given);
int64_t evaluate(const Dim& dim, const Sizes& sizes);

/// Finds the steps, the runs and the buffers of an entry or a variant. `gpu` is null for the CPU.
Entry survey(EntryOp entry, const Sizes& sizes, const cuda::Program* gpu);

std::string as_text(const Report& report);
/// Holds no `<`, so it can stand in a page.
std::string as_json(const Report& report);
std::string as_page(const Report& report);

} // namespace fhc::explanation
