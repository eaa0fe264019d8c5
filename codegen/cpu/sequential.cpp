// The heroes that walk one axis in order: scatter, cumulative sum and top-k. Threads and lanes run
// along the other axes, so the order, and with it every bit, is the same for any team.
#include "codegen/common/numerics.h"
#include "codegen/cpu/kernel.h"

namespace fhc::cpu {
namespace {

/// The coordinates before and after the walked axis.
struct Line {
  Coordinates before;
  Coordinates after;
  Lanes lanes;

  Coordinates through(ArrayRef<Index> middle) const {
    Coordinates coordinates = before;
    llvm::append_range(coordinates, middle);
    coordinates.append(after);
    return coordinates;
  }
};

void for_each_line(Kernel& kernel, const fh::Type& type, int64_t axis, function_ref<void(const Line&)> body) {
  IndexBuilder& indices = kernel.indices;
  const Shape before = subshape(type.shape, 0, axis);
  const Shape after = subshape(type.shape, axis + 1, type.rank());
  const int64_t lanes = element_count(after) == 1 ? 1 : kernel.target.lanes(type.dtype);
  const int64_t task_columns = 4 * lanes;
  const Index columns = indices.of(element_count(after));
  const Index column_tasks = ceil_div(columns, task_columns);
  kernel.for_each_task(indices.of(element_count(before)) * column_tasks, [&](const Index& task) {
    const Index first = task % column_tasks * task_columns;
    indices.for_each_vector(min(columns - first, task_columns), lanes,
                            [&](const Index& column, const Lanes& active) {
                              body({indices.unflatten(task / column_tasks, before),
                                    indices.unflatten(first + column, after), active});
                            });
  });
}

} // namespace

void emit_scatter(Kernel& kernel, ScatterOp op) {
  IndexBuilder& indices = kernel.indices;
  const fh::Type& type = type_of(op);
  const Shape& index_shape = shape_of(op.getIndices());
  const Shape listed = subshape(index_shape, op.getBatchRank(), std::ssize(index_shape));
  const Buffer target = kernel.result(op);
  for_each_line(kernel, type, op.getAxis(), [&](const Line& line) {
    indices.for_each(indices.of(element_count(listed)), [&](const Index& i) {
      const Coordinates item = indices.unflatten(i, listed);
      Coordinates of_index(ArrayRef(line.before).take_front(op.getBatchRank()));
      of_index.append(item);
      const Index position =
          kernel.elements.position(op.getIndices(), of_index, {}, type.shape[op.getAxis()]);
      const Index offset = indices.flatten(line.through(position), type.shape);
      Val value = kernel.elements.at(op.getUpdates(), line.through(item), line.lanes);
      if (op.getAccumulate())
        value = apply(Function::add, {target.load(offset, line.lanes), value}, type.dtype);
      target.store(offset, value, line.lanes);
    });
  });
}

void emit_cumsum(Kernel& kernel, CumsumOp op) {
  IndexBuilder& indices = kernel.indices;
  const fh::Type& type = type_of(op);
  for_each_line(kernel, type, op.getAxis(), [&](const Line& line) {
    const Val zero = identity_of(kernel.code, Function::add, type.dtype).spread(line.lanes.count);
    indices.fold(indices.of(type.shape[op.getAxis()]), 1, {zero}, [&](const Index& i, const Vals& before) {
      const Val total = before[0] + kernel.elements.at(op.getInput(), line.through(i), line.lanes);
      kernel.result(op).store(indices.flatten(line.through(i), type.shape), total, line.lanes);
      return Vals{total};
    });
  });
}

void emit_top_k(Kernel& kernel, TopKOp op) {
  IndexBuilder& indices = kernel.indices;
  const fh::Type& input = type_of(op.getInput());
  const int64_t k = shape_of(op).back().value();
  const Buffer best = kernel.scratch(widened(input.dtype), k);
  const Buffer chosen = kernel.result(op);
  const auto beats = [](Val a, Val b) { return (a > b) | (ne(a, a) & eq(b, b)); };

  for_each_line(kernel, input, input.rank() - 1, [&](const Line& line) {
    const Index first_slot = indices.flatten(line.through(Index(0)), shape_of(op));
    indices.for_each(indices.of(input.shape.back()), [&](const Index& i) {
      const Val element = kernel.elements.at(op.getInput(), line.through(i));
      const Val seen = indices.value(i);
      kernel.code.when((seen < k) | beats(element, best.load(k - 1)), [&] {
        // From the slot that the element takes, each slot passes what it held to the next.
        const Val no = kernel.code.constant(kernel.code.ops.getI1Type(), 0);
        const Vals start = {element, convert(seen, DType::i64, DType::i32), no};
        indices.fold(min(i + 1, k), 1, start, [&](const Index& slot, const Vals& carried) {
          const Val value = best.load(slot);
          const Val position = chosen.load(first_slot + slot);
          const Val moves = carried[2] | eq(indices.value(slot), seen) | beats(carried[0], value);
          best.store(slot, select(moves, carried[0], value));
          chosen.store(first_slot + slot, select(moves, carried[1], position));
          return Vals{select(moves, value, carried[0]), select(moves, position, carried[1]), moves};
        });
      });
    });
  });
}

} // namespace fhc::cpu
