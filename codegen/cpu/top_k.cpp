// Top-k, with a task for each row. A small k is kept sorted by insertion. For a large k that would take
// quadratic time, so candidates are gathered instead: whenever there are 2k, a merge sort keeps the better
// half, and from then on only an element that beats the last of those is a candidate.
#include "codegen/common/lines.h"
#include "codegen/common/numerics.h"
#include "codegen/cpu/kernel.h"

namespace fhc::cpu {
namespace {

constexpr int64_t max_inserted = 128;

class TopK {
public:
  TopK(Kernel& kernel, TopKOp op)
      : kernel_(kernel), code_(kernel.code), indices_(kernel.indices), op_(op),
        input_(type_of(op.getInput())), k_(shape_of(op).back().value()),
        capacity_(std::clamp(input_.shape.back().max(), k_, 2 * k_)),
        values_(kernel.scratch(widened(input_.dtype), inserts() ? k_ : (2 * capacity_) + 1)),
        positions_(inserts() ? Buffer() : kernel.scratch(DType::i32, (2 * capacity_) + 1)) {}

  void emit() {
    const Shape rows = subshape(input_.shape, 0, input_.rank() - 1);
    kernel_.for_each_task(indices_.of(element_count(rows)), [&](const Index& row) {
      const Line line{indices_.unflatten(row, rows), {}, {}};
      const Index first_slot = indices_.flatten(line.through(Index(0)), shape_of(op_));
      inserts() ? select_by_insertion(line, first_slot) : select_by_sorting(line, first_slot);
    });
  }

private:
  bool inserts() const { return k_ <= max_inserted; }

  void select_by_insertion(const Line& line, const Index& first_slot) {
    const Buffer chosen = kernel_.result(op_);
    indices_.for_each(indices_.of(input_.shape.back()), [&](const Index& i) {
      const Val element = kernel_.elements.at(op_.getInput(), line.through(i));
      const Val seen = indices_.value(i);
      code_.when((seen < k_) | beats(element, values_.load(k_ - 1)), [&] {
        // From the slot that the element takes, each slot passes what it held to the next.
        const Val no = code_.constant(code_.ops.getI1Type(), 0);
        const Vals start = {element, convert(seen, DType::i64, DType::i32), no};
        indices_.fold(min(i + 1, k_), 1, start, [&](const Index& slot, const Vals& carried) {
          const Val value = values_.load(slot);
          const Val position = chosen.load(first_slot + slot);
          const Val moves = carried[2] | eq(indices_.value(slot), seen) | beats(carried[0], value);
          values_.store(slot, select(moves, carried[0], value));
          chosen.store(first_slot + slot, select(moves, carried[1], position));
          return Vals{select(moves, value, carried[0]), select(moves, position, carried[1]), moves};
        });
      });
    });
  }

  void select_by_sorting(const Line& line, const Index& first_slot) {
    const Index length = indices_.of(input_.shape.back());
    indices_.fold(length, 1, {code_.i64(0)}, [&](const Index& i, const Vals& before) {
      const Val element = kernel_.elements.at(op_.getInput(), line.through(i));
      const Val seen = indices_.value(i);
      values_.store(indices_.of(before[0]), element);
      positions_.store(indices_.of(before[0]), convert(seen, DType::i64, DType::i32));
      const Val is_candidate = (seen < capacity_) | beats(element, values_.load(k_ - 1));
      const Val count = select(is_candidate, before[0] + 1, before[0]);
      return code_.branch(
          eq(count, capacity_) | eq(seen, indices_.value(length - 1)),
          [&] { return sort(count), Vals{code_.i64(k_)}; }, [&] { return Vals{count}; });
    });
    indices_.for_each(
        k_, [&](const Index& slot) { kernel_.result(op_).store(first_slot + slot, positions_.load(slot)); });
  }

  /// The sort is stable, so among equal elements the earlier stays first. The passes go back and forth
  /// between the two halves of the buffers, and there is an even number of them.
  void sort(Val count) {
    indices_.for_each(round_up(llvm::Log2_64_Ceil(capacity_), 2), [&](const Index& pass) {
      const Val from = indices_.value(pass % 2 * capacity_);
      const Val run = 1 << indices_.value(pass);
      code_.loop(from, from + count, 2 * run, {}, [&](Val first, const Vals&) {
        merge(first, min(first + run, from + count), min(first + (2 * run), from + count),
              capacity_ - (2 * from));
        return Vals();
      });
    });
  }

  /// Merges the sorted runs [first, middle) and [middle, end), and stores the result `shift` places away. It
  /// reads, but does not use, the element after a run that has ended.
  void merge(Val first, Val middle, Val end, Val shift) {
    code_.loop(first + shift, end + shift, 1, {first, middle}, [&](Val place, const Vals& next) {
      const Val early = values_.load(indices_.of(next[0]));
      const Val late = values_.load(indices_.of(next[1]));
      const Val takes_late = eq(next[0], middle) | ((next[1] < end) & beats(late, early));
      const Index taken = indices_.of(select(takes_late, next[1], next[0]));
      values_.store(indices_.of(place), values_.load(taken));
      positions_.store(indices_.of(place), positions_.load(taken));
      // The runs advance by arithmetic, since the processor could not predict a branch here.
      const Val step = convert(takes_late, DType::boolean, DType::i64);
      return Vals{next[0] + 1 - step, next[1] + step};
    });
  }

  Kernel& kernel_;
  Builder& code_;
  IndexBuilder& indices_;
  TopKOp op_;
  const fh::Type& input_;
  int64_t k_;
  int64_t capacity_; ///< the most candidates at a time
  Buffer values_;
  Buffer positions_;
};

} // namespace

void emit_top_k(Kernel& kernel, TopKOp op) { TopK(kernel, op).emit(); }

} // namespace fhc::cpu
