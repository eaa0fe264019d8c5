// A kernel of contractions with few rows, as row_plan.h lays it out. A block asks for its first weights,
// waits for the launches before it, computes its rows, streams the rest of its weights past them, and
// computes the consumers from the sums in shared memory.
#include "codegen/common/numerics.h"
#include "codegen/cuda/share.h"

#include <llvm/ADT/SetOperations.h>
#include <mlir/Dialect/LLVMIR/NVVMDialect.h>

namespace fhc::cuda {
namespace {

/// A lane has registers for two fetches of this size.
constexpr int64_t most_doubled_bytes = 72;

/// A warp's way through a stream: its turns of one strip, then those of the next. The weights of a turn are
/// asked for during the one before it, even across strips.
class Walk {
public:
  Walk(Kernel& kernel, RowProduct& product, const Stream& stream, const Bundle& bundle, const Share& share,
       const RowBlock& rows)
      : kernel_(kernel), indices_(kernel.indices), code_(kernel.code), product_(product), stream_(stream),
        share_(share), rows_(rows), hero_(stream.heroes[0]), cut_(bundle.cut_of(hero_)) {
    const int64_t heroes = std::ssize(stream.heroes);
    const int64_t warps = kernel.warps() / heroes;
    const Index warp = kernel.thread / warp_size;
    hero_number_ = warp % heroes;
    split_ = warp / heroes % stream.splits;
    quads_ = narrow(indices_, ceil_div(share.count(hero_), vector_lanes));
    quad_step_ = warps / stream.splits * stream.across;
    first_quad_ = narrow(indices_, warp / heroes / stream.splits * stream.across);
    if (kernel.warps() % heroes != 0) first_quad_ = select(first_quad_ < quad_step_, first_quad_, quads_);
    units_ = narrow(indices_, ceil_div(indices_.of(shape_of(hero_.getRhs()).back()), stream.unit));
    first_unit_ = narrow(indices_, split_ * stream.along());

    Val address;
    for (const auto [number, stored] : llvm::enumerate(stream.stored)) {
      const Val own(code_, kernel.argument(stored).address(0));
      address = address ? select(eq(indices_.value(hero_number_), number), own, address) : own;
      matrix_ = {indices_, address, type_of(stored).dtype};
    }
  }

  Vals fetch_first() { return fetch(first_quad_, first_unit_); }

  /// Leaves the sums of each split in shared memory, and binds the contractions to them.
  void multiply(const Vals& first, int64_t rows) {
    const DType dtype = type_of(hero_).dtype;
    const int64_t size = share_.size(hero_);
    const Buffer tiles = kernel_.shared(dtype, std::ssize(stream_.heroes) * stream_.splits * size);
    const Vals zeros(rows, identity_of(code_, Function::add, dtype).spread(vector_lanes));
    code_.loop(first_quad_, quads_, i32(quad_step_), first, [&](Val quad, const Vals& fetched) {
      const Vals ends = multiply_strip(quad, zeros, fetched);
      const Index at = (((hero_number_ * stream_.splits) + split_) * size) +
                       (widen(indices_, own_quad(quad)) * vector_lanes);
      for (int64_t row = 0; row < rows; ++row) {
        const Val total = kernel_.combine_lanes(ends[row], std::plus<>(), stream_.across);
        code_.when((indices_.value(kernel_.lane) < stream_.across) & (own_quad(quad) < quads_),
                   [&] { tiles.store_vector(at + (row * share_.capacity(hero_)), total); });
      }
      return Vals(ArrayRef(ends).drop_front(rows));
    });

    for (const auto [number, hero] : llvm::enumerate(stream_.heroes))
      kernel_.elements.bind(ContractOp(hero), [=, &share = share_, like = hero_, splits = stream_.splits,
                                               start = number * stream_.splits * size](const Coordinates& at,
                                                                                       const Lanes& lanes) {
        const Index offset = share.offset(ContractOp(like), at) + start;
        Val total = tiles.load(offset, lanes);
        for (int64_t split = 1; split < splits; ++split)
          total = total + tiles.load(offset + (split * size), lanes);
        return total;
      });
  }

private:
  Val i32(int64_t number) const { return code_.constant(code_.ops.getI32Type(), number); }
  /// A quad is the four columns of a lane, counted within the share.
  Val own_quad(Val first) const { return first + narrow(indices_, kernel_.lane % stream_.across); }

  /// Runs `body` in the lanes that have something to do in a turn.
  Vals in_turn(Val first_quad, Val first_unit, function_ref<Vals(const RowProduct::Place&)> body,
               function_ref<Vals()> otherwise) const {
    const Val quad = own_quad(first_quad);
    const Val unit = first_unit + narrow(indices_, kernel_.lane / stream_.across);
    const auto at_place = [&] {
      const Index column = cut_.column(share_.first(hero_) + (widen(indices_, quad) * vector_lanes));
      return body({rows_, widen(indices_, narrow(indices_, column / vector_lanes)) * vector_lanes,
                   widen(indices_, unit)});
    };
    return code_.branch((quad < quads_) & (unit < units_), at_place, otherwise);
  }

  Vals fetch(Val first_quad, Val first_unit) const {
    if (stream_.stored.empty()) return {};
    Vals words;
    return in_turn(
        first_quad, first_unit,
        [&](const RowProduct::Place& place) { return words = product_.fetch(stream_, matrix_, place); },
        [&] {
          return llvm::map_to_vector(words, [&](const Val& word) { return code_.constant(word.type(), 0); });
        });
  }

  /// Gives the sums, and then what is fetched of the next strip.
  Vals multiply_strip(Val quad, const Vals& zeros, const Vals& first) const {
    const Val step = i32(stream_.splits * stream_.along());
    int64_t bits = 0;
    for (const Val& words : first) bits += words.lanes() * words.element().getIntOrFloatBitWidth();

    Vals carried = zeros;
    carried.append(first);
    return code_.loop(first_unit_, units_, step, carried, [&](Val unit, const Vals& so_far) {
      const auto fetch_next = [&] {
        const Val is_last = unit + step >= units_;
        return fetch(select(is_last, quad + quad_step_, quad), select(is_last, first_unit_, unit + step));
      };
      const Vals early = bits <= 8 * most_doubled_bytes ? fetch_next() : Vals();
      const Vals sums(ArrayRef(so_far).take_front(zeros.size()));
      Vals next = in_turn(
          quad, unit,
          [&](const RowProduct::Place& place) {
            return product_.multiply(stream_, place, ArrayRef(so_far).drop_front(sums.size()), sums);
          },
          [&] { return sums; });
      next.append(early.empty() ? fetch_next() : early);
      return next;
    });
  }

  Kernel& kernel_;
  IndexBuilder& indices_;
  Builder& code_;
  RowProduct& product_;
  const Stream& stream_;
  const Share& share_;
  const RowBlock& rows_;
  mutable ContractOp hero_; ///< stands for all
  const Cut& cut_;
  Index hero_number_;
  Index split_;
  Buffer matrix_;
  Val quads_;
  Val first_quad_;
  int64_t quad_step_;
  Val units_;
  Val first_unit_;
};

class RowMatmul {
public:
  RowMatmul(Kernel& kernel, const Contractions& matmul, const RowPlan& plan)
      : kernel_(kernel), indices_(kernel.indices), matmul_(matmul), plan_(plan), thread_(kernel.thread),
        product_((matmul.rounds ? quantized_row_product : float_row_product)(kernel, matmul, plan)) {}

  void emit() {
    Builder& code = kernel_.code;
    // A smaller grid has fewer and larger shares, so that it still needs one round.
    const Index grid = widen(indices_, code.emit<mlir::NVVM::GridDimXOp>(code.ops.getI32Type()));
    SmallVector<Index> tasks;
    Index all_tasks = 0;
    for (const RowPlan::Part& part : plan_.parts) {
      tasks.push_back(part.tasks == part.least_tasks()
                          ? indices_.of(Dim(part.tasks))
                          : max(grid * part.tasks / plan_.blocks, part.least_tasks()));
      all_tasks = all_tasks + tasks.back();
    }
    const Index rows = indices_.of(matmul_.row_count());
    const Index row_blocks = ceil_div(rows, plan_.rows);
    const Index all_row_blocks = indices_.of(matmul_.batch_count()) * row_blocks;

    kernel_.for_each_task(all_row_blocks * all_tasks, plan_.blocks, [&](const Index& task) {
      const bool is_one_block = matmul_.batch_count().max() == 1 && matmul_.row_count().max() <= plan_.rows;
      const Index number = is_one_block ? indices_.of(Dim(0)) : task / all_tasks;
      const Index first = number % row_blocks * plan_.rows;
      const RowBlock block{indices_.unflatten(number / row_blocks, matmul_.batch_shape), first,
                           rows.is_multiple_of(plan_.rows) ? plan_.rows : min(rows - first, plan_.rows)};
      Val within = narrow(indices_, task - (number * all_tasks));
      for (const auto [part, count] : llvm::zip(plan_.parts, tasks)) {
        const Val own = narrow(indices_, count);
        code.when((within >= 0) & (within < own), [&, &part = part] { emit_task(part, block, within, own); });
        within = within - own;
      }
      kernel_.barrier();
    });
    kernel_.wait_for_earlier();
  }

private:
  /// LLVM would compute all that follows from a thread's number once, at the start, and then run out of
  /// registers to keep it in.
  void renew_thread() {
    Builder& code = kernel_.code;
    const Val number = code.emit<mlir::LLVM::InlineAsmOp>(
        code.ops.getI32Type(), narrow(indices_, thread_).value(), "mov.u32 $0, $1;", "=r,r",
        /*has_side_effects=*/true, /*is_align_stack=*/false, mlir::LLVM::TailCallKind::None,
        mlir::LLVM::AsmDialectAttr(), mlir::ArrayAttr());
    kernel_.thread = widen(indices_, number & (kernel_.threads - 1));
    kernel_.lane = widen(indices_, number & (warp_size - 1));
  }

  void emit_task(const RowPlan::Part& part, const RowBlock& rows, Val number, Val tasks) {
    renew_thread();
    Share share(kernel_, matmul_, plan_, part, rows, number, tasks);
    const auto walk = [&](const Stream& stream) {
      return Walk(kernel_, *product_, stream, part.bundle, share, rows);
    };
    const Stream& first = part.streams.front();
    const bool is_frozen = llvm::set_is_subset(first.stored, plan_.frozen);
    Vals fetched = is_frozen ? walk(first).fetch_first() : Vals();
    share.fetch_sides(/*frozen=*/true);
    if (plan_.rows == 1) read_ahead(kernel_, matmul_, rows, plan_.frozen);

    kernel_.wait_for_earlier();
    if (!is_frozen) fetched = walk(first).fetch_first();
    share.fetch_sides(/*frozen=*/false);
    const auto deposit = std::bind_front(&RowProduct::deposit, product_.get());
    stage_rows(kernel_, matmul_, plan_.rows, rows, plan_.is_staged ? Deposit(deposit) : Deposit());
    share.deposit_sides();
    kernel_.barrier();

    for (const Stream& stream : part.streams) {
      renew_thread();
      Walk own = walk(stream);
      own.multiply(&stream == &first ? fetched : own.fetch_first(), plan_.rows);
    }
    kernel_.barrier();
    renew_thread();
    share.finish();
  }

  Kernel& kernel_;
  IndexBuilder& indices_;
  const Contractions& matmul_;
  const RowPlan& plan_;
  Index thread_;
  std::unique_ptr<RowProduct> product_;
};

} // namespace

void emit_row_matmul(Launches& launches) {
  const Contractions matmul(launches.op);
  const RowPlan plan(launches.op, matmul, launches.target);
  launches.add(plan.warps * warp_size, [&](Kernel& kernel) {
    kernel.resident_blocks = plan.resident_blocks;
    RowMatmul(kernel, matmul, plan).emit();
  });
}

} // namespace fhc::cuda
