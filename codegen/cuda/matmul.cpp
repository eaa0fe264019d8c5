// A kernel of contractions that share their left operand, with all that is fused before and after them. A
// task is a block of rows by a block of columns. Its products end in shared memory, from where the consumers
// are computed.
#include "codegen/cuda/product.h"

namespace fhc::cuda {
namespace {

class Matmul {
public:
  Matmul(Kernel& kernel, const Contractions& matmul, const Product::Plan& plan)
      : kernel_(kernel), indices_(kernel.indices), matmul_(matmul), plan_(plan), product_(plan.make(kernel)) {
  }

  void emit() {
    const Index rows = indices_.of(matmul_.row_count());
    const Index row_blocks = ceil_div(rows, plan_.rows);
    const int64_t most_row_blocks =
        matmul_.batch_count().max() * llvm::divideCeilSigned(matmul_.row_count().max(), plan_.rows);
    Index column_tasks = 0;
    int64_t most_column_tasks = 0;
    for (const Strand& strand : matmul_.strands) {
      column_tasks = column_tasks + tasks_of(strand);
      most_column_tasks += llvm::divideCeilSigned(strand.columns.max(), strand.block_columns);
    }
    const Index all_row_blocks = indices_.of(matmul_.batch_count()) * row_blocks;
    const auto row_block = [&](const Index& number) {
      const Index first = number % row_blocks * plan_.rows;
      return RowBlock{indices_.unflatten(number / row_blocks, matmul_.batch_shape), first,
                      rows.is_multiple_of(plan_.rows) ? plan_.rows : min(rows - first, plan_.rows)};
    };
    if (all_row_blocks == 1) product_->prepare(row_block(indices_.of(Dim(0))));

    kernel_.for_each_task(
        all_row_blocks * column_tasks, most_row_blocks * most_column_tasks, [&](const Index& task) {
          const RowBlock block = row_block(all_row_blocks == 1 ? indices_.of(Dim(0)) : task / column_tasks);
          if (all_row_blocks != 1) product_->prepare(block);
          Index within = all_row_blocks == 1 ? task : task % column_tasks;
          for (const Strand& strand : matmul_.strands) {
            const Val position = indices_.value(within);
            kernel_.code.when((position >= 0) & (position < indices_.value(tasks_of(strand))),
                              [&] { emit_strand(strand, block, indices_.of(position)); });
            within = within - tasks_of(strand);
          }
          kernel_.barrier();
        });
  }

private:
  Index tasks_of(const Strand& strand) { return ceil_div(indices_.of(strand.columns), strand.block_columns); }

  void emit_strand(const Strand& strand, const RowBlock& rows, const Index& number) {
    const int64_t width = strand.block_columns;
    const Index all = indices_.of(strand.columns);
    const ColumnBlock columns{number * width,
                              all.is_multiple_of(width) ? width : min(all - (number * width), width), width};
    const Index first_row =
        (indices_.flatten(rows.batch, matmul_.batch_shape) * indices_.of(matmul_.row_count())) + rows.first;
    for (ContractOp hero : strand.heroes)
      kernel_.elements.bind(hero, [=, this, tile = product_->multiply(hero, rows, columns)](
                                      const Coordinates& at, const Lanes& lanes) {
        return tile(plan_.rows == 1 ? 0 : matmul_.row_of(indices_, at) - first_row, at.back() - columns.first,
                    lanes);
      });
    kernel_.barrier();
    for (const Value yielded : matmul_.results_of(strand))
      finish(yielded, strand, first_row, rows.count, columns);
  }

  /// Stores the part of `yielded` that the block's tiles determine. `first_row` counts through all batches.
  void finish(Value yielded, const Strand& strand, const Index& first_row, const Index& rows,
              const ColumnBlock& columns) {
    const auto own = [&](const Index& hero_columns) {
      return matmul_.own_columns(yielded, strand, hero_columns);
    };
    const int64_t width = own(indices_.of(Dim(columns.capacity))).as_constant().value_or(0);
    const bool fills_vectors =
        plan_.rows * width >= vector_lanes * kernel_.threads && width % vector_lanes == 0;
    const int64_t lanes = fills_vectors ? lanes_along(matmul_.own_columns(yielded)) : 1;
    kernel_.for_each_from(kernel_.thread, rows * (width / lanes), kernel_.threads, [&](const Index& i) {
      const Coordinates place = indices_.unflatten(i, {plan_.rows, width / lanes});
      const Index column = place[1] * lanes;
      kernel_.code.when(indices_.value(column) < indices_.value(own(columns.count)), [&] {
        const Index along = (own(columns.first) + column).along_lanes(lanes);
        kernel_.produce(yielded, matmul_.coordinates(indices_, yielded, first_row + place[0], along),
                        {lanes});
      });
    });
  }

  Kernel& kernel_;
  IndexBuilder& indices_;
  const Contractions& matmul_;
  const Product::Plan& plan_;
  std::unique_ptr<Product> product_;
};

} // namespace

Val read_left(Kernel& kernel, const Contractions& matmul, const RowBlock& rows, const Index& row,
              const Index& k, const Lanes& lanes) {
  Coordinates coordinates = rows.batch;
  coordinates.append(kernel.indices.unflatten(rows.first + row, matmul.row_shape));
  coordinates.push_back(k);
  return kernel.elements.at(matmul.left, coordinates, lanes).spread(lanes.count);
}

void emit_matmul(Launches& launches) {
  constexpr int64_t few_rows = 4;
  Contractions matmul(launches.op);
  const std::optional<Product::Plan> tiled =
      matmul.row_count().max() > few_rows ? tiled_product(matmul, launches.target) : std::nullopt;
  if (!tiled) return emit_row_matmul(launches);
  const Product::Plan& plan = *tiled;
  for (Strand& strand : matmul.strands) strand.block_columns = plan.block_columns(strand);
  launches.add(plan.threads, [&](Kernel& kernel) { Matmul(kernel, matmul, plan).emit(); });
}

} // namespace fhc::cuda
