// A convolution by 3 x 3 filters, with 16 multiplications for each 2 x 2 of its results instead of 36.
//
// Along one axis, four inputs d and three taps g give two results from four products (Winograd's F(2, 3)):
//
//   m0 = (d0 - d2) g0                      m2 = (d1 - d2) (g1 - g0 - g2) / 2      y0 = m0 + (m1 + m2)
//   m1 = (d1 + d2) (g1 + g0 + g2) / 2      m3 = (d1 - d3) g2                      y1 = m1 - (m2 + m3)
//
// That is done along the rows and along the columns. The sum over the channels is taken between the products
// and the y, so it is a batch of 16 contractions. The filters' factors are computed as the weights are
// packed.
#include "compiler/ir/properties.h"
#include "compiler/passes/layout/packers.h"
#include "compiler/passes/passes.h"

namespace fhc {
namespace {

/// With fewer channels the additions cost what the products save.
constexpr int64_t min_channels = 64;
/// With fewer results in a row or a column, the larger weights take longer to fetch than the products save.
constexpr int64_t min_results = 6;

/// Gives x if the value is reshape(transpose(x, order)), and otherwise null.
Value before_flattening(Value value, ArrayRef<int64_t> order) {
  auto reshape = value.getDefiningOp<ReshapeOp>();
  auto transpose = reshape ? reshape.getInput().getDefiningOp<TransposeOp>() : TransposeOp();
  return transpose && transpose.getPermutation() == order ? transpose.getInput() : Value();
}

Value before_three_taps(Value value, int64_t axis) {
  auto window = value ? value.getDefiningOp<WindowOp>() : WindowOp();
  const bool fits = window && window.getAxis() == axis && window.getSize() == 3 && window.getStride() == 1 &&
                    window.getDilation() == 1;
  return fits ? window.getInput() : Value();
}

/// Gives the padded image [batch, rows, columns, channels] whose 3 x 3 windows are the left operand, or null.
Value image_of(ContractOp op) {
  return before_three_taps(before_three_taps(before_flattening(op.getLhs(), {0, 1, 2, 4, 5, 3}), 2), 1);
}

/// Whether `op` is a convolution by these filters, [outputs, inputs, 3, 3], that would get faster.
bool qualifies(ContractOp op, ReadOp filters, int64_t panel_width) {
  const Value image = image_of(op);
  if (!image || before_flattening(op.getRhs(), {0, 2, 3, 1}) != filters) return false;
  const Shape& in = shape_of(image);
  const Dim& outputs = shape_of(filters)[0];
  const auto reaches = [](const Dim& extent, int64_t least) {
    return extent.is_static() && extent.value() >= least;
  };
  const bool gains = reaches(in[1] - 2, min_results) && reaches(in[2] - 2, min_results) &&
                     reaches(in[3], min_channels) && reaches(outputs, min_channels);
  const bool fits = is_float(type_of(op).dtype) && shape_of(filters) == Shape{outputs, in[3], 3, 3} &&
                    shape_of(op) == Shape{in[0], in[1] - 2, in[2] - 2, outputs};
  return gains && fits && outputs.value() % panel_width == 0;
}

/// Adds the convolutions by these filters, and returns whether nothing else reads them.
bool find_convolutions(ReadOp filters, int64_t panel_width, SmallVector<ContractOp>& found) {
  for (SmallVector<Operation*> users(filters->getUsers()); !users.empty();) {
    Operation* user = users.pop_back_val();
    if (isa<TransposeOp, ReshapeOp>(user)) {
      llvm::append_range(users, user->getUsers());
      continue;
    }
    auto op = dyn_cast<ContractOp>(user);
    if (!op || !qualifies(op, filters, panel_width)) return false;
    found.push_back(op);
  }
  return true;
}

/// Transforms the filters, from [outputs, inputs, 3, 3] to [16 outputs, inputs].
Value factors_of_filters(GraphBuilder& graph, Value filters) {
  const Shape shape = shape_of(filters);
  filters = graph.transpose(filters, {2, 3, 0, 1});
  for (const int64_t axis : {0, 1}) {
    const auto tap = [&](int64_t i) { return graph.slice(filters, axis, i, 1); };
    const Value ends = graph.map(Function::add, {tap(0), tap(2)});
    const auto half = [&](Function function) {
      return graph.map(Function::mul, {graph.map(function, {tap(1), ends}), graph.full(type_of(ends), 0.5)});
    };
    filters = graph.concat({tap(0), half(Function::add), half(Function::sub), tap(2)}, axis);
  }
  return graph.reshape(filters, {16 * shape[0], shape[1]});
}

/// Gives a + sign b, where `signs` holds 1 or -1 for each place along `axis`.
Value signed_sum(GraphBuilder& graph, Value a, Value b, ArrayRef<double> signs, int64_t axis) {
  const fh::Type& type = type_of(a);
  Shape along(type.rank() - axis, 1);
  along[0] = std::ssize(signs);
  const auto one = [&](double sign) { return graph.full({type.dtype, Shape(along.size(), 1)}, sign); };
  const Value factors = graph.broadcast(graph.concat(llvm::map_to_vector(signs, one), 0), type.shape);
  return graph.map(Function::add, {a, graph.map(Function::mul, {factors, b})});
}

/// Transforms the image to [4, 4, batch, rows of tiles, columns of tiles, channels].
Value factors_of_image(GraphBuilder& graph, Value image) {
  for (const int64_t axis : {1, 2}) {
    if (shape_of(image)[axis].value() % 2 != 0)
      image = graph.concat({image, graph.zeros(type_of(image).with_extent(axis, 1))}, axis);
  }
  for (const int64_t axis : {1, 2})
    image = graph.create<WindowOp>(fh::rules::window(type_of(image), axis, 4, 2, 1), image, axis, 4, 2, 1);
  const Shape tiles = subshape(shape_of(image), 0, 4);
  const Value pixels = graph.reshape(graph.transpose(image, {4, 5, 0, 1, 2, 3}), joined(Shape{16}, tiles));

  // Factor i takes d[min(i, 1)] and d[max(i, 2)]. Gathering those leaves no branch in the loops that compute
  // it.
  const fh::Type square{DType::i32, {4, 4}};
  const Value columns = graph.broadcast(graph.create<IotaOp>({DType::i32, {4}}), square.shape);
  const auto term = [&](Function function) {
    return graph.map(function, {columns, graph.full(square, function == Function::min ? 1 : 2)});
  };
  const auto picked = [&](Function row, Function column) {
    const Value first = graph.map(Function::mul, {graph.transpose(term(row), {1, 0}), graph.full(square, 4)});
    const Value places = graph.map(Function::add, {first, term(column)});
    return graph.create<GatherOp>({type_of(image).dtype, joined(square.shape, tiles)}, pixels, places, 0, 0);
  };
  constexpr std::array signs = {-1.0, 1.0, -1.0, -1.0};
  const auto in_row = [&](Function row) {
    const Value first = picked(row, Function::min);
    return signed_sum(graph, first, picked(row, Function::max), signs, 1);
  };
  const Value first = in_row(Function::min);
  return signed_sum(graph, first, in_row(Function::max), signs, 0);
}

/// Transforms the products, [4, 4, batch, rows of tiles, columns of tiles, outputs], back to an image of this
/// shape.
Value results_of_products(GraphBuilder& graph, Value products, const Shape& shape) {
  for (const int64_t axis : {0, 1}) {
    const auto from = [&](int64_t first) { return graph.slice(products, axis, first, 2); };
    const Value later = graph.map(Function::add, {from(1), from(2)});
    products = signed_sum(graph, from(0), later, {1, -1}, axis);
  }
  const Shape& tiles = shape_of(products);
  const Value image = graph.reshape(graph.transpose(products, {2, 3, 0, 4, 1, 5}),
                                    {shape[0], 2 * tiles[3], 2 * tiles[4], shape[3]});
  return graph.slice(graph.slice(image, 1, 0, shape[1]), 2, 0, shape[2]);
}

void rewrite(ContractOp op, ParameterOp filters) {
  OpBuilder builder(op);
  GraphBuilder graph(builder, op.getLoc());
  const fh::Type& plain = type_of(filters.getType());
  // Only an entry has reads, and the convolution may lie in a loop.
  OpBuilder outermost = OpBuilder::atBlockBegin(op->getParentOfType<EntryOp>().getBody());
  const Value panels =
      ReadOp::create(outermost, op.getLoc(), filters.getStoredType(), filters.getSymName(), PlaceAttr());
  const Value right = graph.create<UnpackOp>({plain.dtype, {16 * plain.shape[0], plain.shape[1]}}, panels);
  const Value left = factors_of_image(graph, image_of(op));
  const Value products = graph.contract(left, graph.reshape(right, {4, 4, plain.shape[0], plain.shape[1]}));
  op.replaceAllUsesWith(results_of_products(graph, products, shape_of(op)));
  op.erase();
}

} // namespace

void apply_winograd(ModuleOp module, int64_t panel_width) {
  DenseMap<mlir::StringAttr, SmallVector<ReadOp>> reads;
  module.walk([&](ReadOp read) { reads[read.getVariableAttr().getAttr()].push_back(read); });
  for (const mlir::StringAttr name : trained_parameters(module)) reads.erase(name);

  Packers packers(module);
  bool has_changed = false;
  for (ParameterOp parameter : llvm::to_vector(module.getOps<ParameterOp>())) {
    SmallVector<ContractOp> found;
    const auto is_only_convolved = [&](ReadOp read) { return find_convolutions(read, panel_width, found); };
    if (!llvm::all_of(reads.lookup(parameter.getSymNameAttr()), is_only_convolved) || found.empty()) continue;
    packers.pack(parameter, fh::text("as Winograd's factors, to panels of ", panel_width),
                 [&](GraphBuilder& graph, Value plain) {
                   return to_panels(graph, factors_of_filters(graph, plain), panel_width);
                 });
    for (const ContractOp op : found) rewrite(op, parameter);
    has_changed = true;
  }
  // The reads of the plain filters are dead, and must go.
  if (has_changed) simplify(module);
}

} // namespace fhc
