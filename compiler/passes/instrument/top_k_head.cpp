#include "compiler/passes/instrument/top_k_head.h"

#include "compiler/ir/build.h"
#include "compiler/ir/properties.h"
#include "runtime/session/tables.h"

namespace fhc {
namespace {

/// This is enough for the usual settings of top-k, 40 and 50, and no more than a warp sorts quickly.
constexpr int64_t max_head_tokens = 64;
/// Up to here an f32 holds a token exactly.
constexpr int64_t most_listed_vocabulary = 1 << 24;

bool gives_only_logits(EntryOp entry) {
  auto outputs = entry.getOps<OutputOp>();
  if (!llvm::hasSingleElement(outputs)) return false;
  OutputOp output = *outputs.begin();
  const fh::Type& type = type_of(output.getValue());
  return type.dtype == DType::f32 && type.rank() == 1 && type.shape[0].is_static() &&
         type.shape[0].value() > 1 && type.shape[0].value() <= most_listed_vocabulary;
}

void replace_logits(OutputOp output) {
  OpBuilder builder(output);
  GraphBuilder graph(builder, output.getLoc());
  const Value logits = output.getValue();
  const int64_t most = std::min(max_head_tokens, shape_of(logits)[0].value());
  const Dim wanted(fh::Symbol{fh::Text(fh::host::top_k_head_size), 1, most});

  const Value tokens = graph.slice(graph.create<TopKOp>({DType::i32, {most}}, logits), 0, 0, wanted);
  const Value chosen = graph.create<GatherOp>({DType::f32, {wanted}}, logits, tokens, 0, 0);
  const Shape column = {wanted, 1};
  const Value pairs = graph.concat(
      {graph.reshape(graph.convert(tokens, DType::f32), column), graph.reshape(chosen, column)}, 1);
  OutputOp::create(builder, output.getLoc(), "top_k", pairs);
  output.erase();
}

} // namespace

void add_top_k_head(ModuleOp model) {
  const EntryOp entry = entry_with(Role::next_token, model);
  if (!entry || !gives_only_logits(entry)) return;
  EntryOp clone = clone_entry(entry, fh::host::top_k_head_entry);
  replace_logits(*clone.getOps<OutputOp>().begin());
}

} // namespace fhc
