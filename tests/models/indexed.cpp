// A model for indices_test.py. Each entry indexes a table of 7 rows by something that comes from `ids`, and
// has a twin that only gives those indices.
#include <fh/fh.h>

#include <functional>

using namespace fh;

namespace {

using Use = std::function<Tensor(Tensor indices)>;

void add_cases(Model& m, const Tensor& table) {
  const Dim rows = m.dim("rows", {.max = 5});
  const auto add = [&](const Text& name, const std::function<Tensor(Tensor ids, const Use& use)>& body) {
    const Entry entry = m.entry(name);
    const Use look_up = [&](Tensor indices) { return gather(table, indices); };
    entry.output("y", body(entry.input("ids", i32, {rows, 6}), look_up));
    const Entry twin = m.entry(text(name, "_indices"));
    const Use itself = [](Tensor indices) { return convert(indices, f32); };
    twin.output("y", body(twin.input("ids", i32, {rows, 6}), itself));
  };
  add("column", [](Tensor ids, const Use& use) { return use(at(ids, 1, 2)); });
  add("views", [&](Tensor ids, const Use& use) {
    const Tensor some = slice(reverse(swap_axes(ids, 0, 1), 0), 0, 1, 6, 2);
    return use(broadcast(slice(flatten(some), 0, 1, -1), {2, (3 * rows) - 2}));
  });
  add("windows", [](Tensor ids, const Use& use) { return use(windows(ids, 1, 2, 3, 2)); });
  add("joined", [&](Tensor ids, const Use& use) {
    const Tensor parts = concat({slice(ids, 1, 0, 1), slice(ids, 1, 3, 5) + 1, slice(ids, 1, 5, 6)}, 1);
    return use(update(pad(parts, 0, 1, 0), m.full({rows + 1, 1}, 3, i32), 1, 2));
  });
  add("arithmetic", [&](Tensor ids, const Use& use) {
    return use(convert((8 - (-ids * 3)) / 4, i64) - m.constants({2, 1, 0, 2, 1, 0}, i64));
  });
  add("positions", [&](Tensor ids, const Use& use) {
    return use(shift_right(ids, 1) % 9 + positions(ids, 0) + 3 - m.scalar(rows));
  });
  add("chosen", [](Tensor ids, const Use& use) {
    return use(where((ids >= 0) & (slice(ids, 1, 0, 1) != 9999), ids, 0));
  });
  add("scanned", [&](Tensor ids, const Use& use) {
    const Tensor last = at(ids, 0, -1);
    const auto step = [&](const Tensors&, const Tensors& now) {
      return Step{{},
                  {use(slice(now[0], 0, 1, 3) + slice(m.range(0, 6), 0, 0, 2)) +
                   (0 * use(concat({slice(now[0], 0, 1, 2), slice(last, 0, 1, 2)}, 0)))}};
    };
    return scan({}, {ids}, step).outputs[0];
  });
}

void indexed(Model& m) {
  const Tensor table = convert(m.range(0, 7), f32);
  const auto ids_of = [](const Entry& entry) { return entry.input("ids", i32, {4}); };
  add_cases(m, table);

  const Entry clamped = m.entry("clamped");
  clamped.output("y", gather(table, clamp(ids_of(clamped) - 1, 0, 6)));

  const Entry masked = m.entry("masked");
  const Tensor ids = ids_of(masked);
  masked.output("y", where(unsqueeze(ids > 0, -1), gather(unsqueeze(table, -1), ids - 1), -1));

  const Entry dated = m.entry("dated");
  dated.output("y", gather(table, ids_of(dated) - m.constants({2000, 1, -50, 0}, i32)));

  const Entry squared = m.entry("squared");
  squared.output("y", gather(table, square(ids_of(squared))));
}

} // namespace

int main(int argc, char** argv) { return describe(argc, argv, indexed); }
