// Loads, stores, asynchronous copies and the conversion of addresses.
#include "tests/ptxsim/isa/isa.h"
#include "tests/ptxsim/machine/access.h"
#include "tests/ptxsim/machine/global_memory.h"

#include <cstring>

namespace ptxsim {
namespace {

/// Each output row gets an element, or half of one of 64 bits.
template <class T>
void load(const Step& step, Warp& warp) {
  Access access(step.space, Use::read, step.outputs * sizeof(T), warp.active());
  read_addresses(step, warp, access);
  access.used_bytes &= step.used_bytes;
  if (warp.active() != all_lanes) access.data = {};
  perform(warp, access);
  for (unsigned i = 0; i < step.outputs; ++i) {
    Row row;
    for (unsigned lane = 0; lane < warp_size; ++lane) {
      T element;
      std::memcpy(&element, &access.data[lane][i * sizeof(T)], sizeof(T));
      set_lane(&row, lane, element);
    }
    warp.write(step.out[i], row);
  }
}

template <class T>
void store(const Step& step, Warp& warp) {
  const unsigned count = step.inputs - 2;
  Access access(step.space, Use::write, count * sizeof(T), warp.active());
  read_addresses(step, warp, access);
  for (unsigned i = 0; i < count; ++i) {
    warp.require(step.in[2 + i], "the stored value");
    const Row* row = warp.rows(step.in[2 + i]);
    for (unsigned lane = 0; lane < warp_size; ++lane) {
      const T element = get_lane<T>(row, lane);
      std::memcpy(&access.data[lane][i * sizeof(T)], &element, sizeof(T));
    }
  }
  perform(warp, access);
}

std::span<const Operand> elements(const Instruction& in, size_t index) {
  const unsigned count = 1U << (1 + in.which({"v2", "v4"}));
  if (count * in.type().bytes() > line_bytes) in.reject({"a vector has at most 16 bytes"});
  in.expect_operands(in.has("L2::cache_hint") ? 3 : 2);
  return in.items(index, count);
}

void append_rows(Values& rows, Value value, Type type) {
  rows.push_back(value.low());
  if (type.bits == 64) rows.push_back(value.high());
}

/// A kernel's parameter at a fixed place is the same for all threads, so it waits in a row of its own.
bool load_argument(Instruction& in, const Values& destinations) {
  const Operand& place = in.operand(1);
  if (place.name.empty() || in.scope.find(place.name, 0).space != Space::param) return false;
  const Extent parameter = in.symbol(place, Symbol::variable).parameter;
  const uint64_t size = in.type().bytes(), total = size * destinations.size(), offset = place.value;
  if (offset > parameter.bytes || total > parameter.bytes - offset) in.reject({"reads outside ", place.name});
  if ((parameter.offset + offset) % total != 0) return false;
  for (size_t i = 0; i < destinations.size(); ++i)
    extend_into(in.build, destinations[i], in.build.argument({parameter.offset + offset + i * size, size}),
                in.type());
  return true;
}

void lower_load(Instruction& in) {
  const Type type = in.type();
  Values destinations, rows;
  for (const Operand& item : elements(in, 0))
    destinations.push_back(in.destination(item, type, Fit::or_wider));
  const Address address = in.address(1, in.space());
  if (load_argument(in, destinations)) return;

  static constexpr Handler loads[2][4] = {{load<uint8_t>, load<uint16_t>, load<uint32_t>, load<uint32_t>},
                                          {load<int8_t>, load<int16_t>, load<uint32_t>, load<uint32_t>}};
  for (const Value destination : destinations) append_rows(rows, destination, type);
  emit_access(in.build, loads[type.kind == Type::signed_int][std::countr_zero(type.bytes())], address, rows,
              {});
  in.build.kernel.steps.back().non_coherent = in.has("nc");
  in.build.excuse_gaps(in.used_bytes(), std::min(type.bytes(), 4U));
  for (const Value destination : destinations)
    if (destination.bits == 64 && type.bits < 64) extend_into(in.build, destination, destination.low(), type);
}

void lower_store(Instruction& in) {
  static constexpr Handler stores[] = {store<uint8_t>, store<uint16_t>, store<uint32_t>, store<uint32_t>};
  Values rows;
  for (const Operand& item : elements(in, 1))
    append_rows(rows, in.source(item, in.type(), Fit::or_wider), in.type());
  emit_access(in.build, stores[std::countr_zero(in.type().bytes())], in.address(0, in.space()), {}, rows);
}

/// Reads each lane's first few bytes, in aligned pieces, and leaves zeros after them.
void read_prefixes(Warp& warp, const Access& source, const Row& lengths, std::array<Chunk, warp_size>& into) {
  into = {};
  for (unsigned size = source.size; size != 0; size /= 2) {
    Access piece(Space::global, Use::read, size, 0);
    const auto start = [&](unsigned lane) { return lengths[lane] & -(2 * size); };
    for (unsigned lane = 0; lane < warp_size; ++lane)
      piece.lanes |= Mask{(lengths[lane] & size) != 0} << lane;
    piece.lanes &= source.lanes;
    if (piece.lanes == 0) continue;
    for (unsigned lane = 0; lane < warp_size; ++lane)
      piece.address[lane] = source.address[lane] + start(lane);
    perform(warp, piece);
    for (const unsigned lane : Lanes{piece.lanes})
      std::memcpy(&into[lane][start(lane)], piece.data[lane].data(), size);
  }
}

/// The step's inputs are the source, the destination with its offset, the size, and how many bytes of it to
/// read. The data move at once, since nobody may touch them before the wait.
void copy_async(const Step& step, Warp& warp) {
  const unsigned size = warp.rows(step.in[4])->front();
  Access source(Space::global, Use::read, size, 0), target(Space::shared, Use::write, size, warp.active());
  read_addresses(step, warp, source);
  warp.require(step.in[2], "the address");
  warp.require(step.in[5], "the size");
  const Row &base = *warp.rows(step.in[2]), &offset = *warp.rows(step.in[3]),
            &lengths = *warp.rows(step.in[5]);
  for (unsigned lane = 0; lane < warp_size; ++lane) target.address[lane] = base[lane] + offset[lane];
  for (const unsigned lane : Lanes{warp.active()}) {
    if (lengths[lane] > size) warp.fail(lane, Status::launch_failed, {"src-size exceeds the copy's size"});
    if (lengths[lane] != 0) source.lanes |= lane_bit(lane);
  }
  check_alignment(warp, source);
  read_prefixes(warp, source, lengths, target.data);
  perform(warp, target);
  begin_copies(warp, target);
}

uint32_t unless_ignored(uint32_t size, bool ignored) { return ignored ? 0 : size; }

void lower_copy(Instruction& in) {
  const int64_t size = in.immediate(2);
  if (size != 16 && (in.has("cg") || (size != 4 && size != 8))) in.reject({"cannot copy ", size, " bytes"});
  const Value whole = in.build.constant(size);
  Value length = whole;
  if (in.operand_count() > 3U + in.has("L2::cache_hint")) {
    const Operand& extra = in.operand(3);
    const bool ignores = extra.kind == Operand::symbol && in.symbol(extra, Symbol::reg).value.bits == 1;
    length =
        ignores ? in.build.apply(lanewise<unless_ignored>, {whole, in.source(3, pred)}) : in.source(3, b32);
  }
  const Address target = in.address(0, Space::shared);
  emit_access(in.build, copy_async, in.address(1, Space::global), {},
              {target.low, in.build.constant(target.offset), whole, length});
}

void commit_group(const Step& /*step*/, Warp& warp) {
  for (const unsigned lane : Lanes{warp.active()}) ++warp.committed[lane];
}

void lower_copy_group(Instruction& in) {
  in.expect_operands(in.has("wait_group"));
  if (!in.has("wait_group")) in.build.emit(commit_group, {}, {});
  if (!in.has("commit_group"))
    in.build.emit([](const Step& step, Warp& warp) { finish_copies(warp, step.immediate); }, {}, {},
                  in.has("wait_all") ? 0 : in.immediate(0));
}

uint64_t rebase(uint64_t address, uint64_t distance) { return address + distance; }

void lower_cvta(Instruction& in) {
  in.expect_operands(2);
  const uint64_t window = window_of(in.space());
  in.result(in.build.apply(lanewise<rebase>,
                           {in.source(1, b64), in.build.constant(in.has("to") ? -window : window, 64)}));
}

} // namespace

void emit_access(Builder& build, Handler run, const Address& address, const Values& outputs, Values inputs) {
  inputs.insert(inputs.begin(), {address.low, address.high});
  build.emit(run, outputs, inputs, address.offset).space = address.space;
}

void read_addresses(const Step& step, const Warp& warp, Access& access) {
  warp.require(step.in[0], "the address");
  const Row &low = *warp.rows(step.in[0]), &high = *warp.rows(step.in[1]);
  const uint64_t offset = step.immediate, bits = step.space == Space::shared ? UINT32_MAX : UINT64_MAX;
  for (unsigned lane = 0; lane < warp_size; ++lane)
    access.address[lane] = ((uint64_t{high[lane]} << 32 | low[lane]) + offset) & bits;
}

void add_memory_forms(Forms& forms) {
  const std::string prefetch = " L2::64B|L2::128B|L2::256B?";
  forms.add(
      {{"ld weak|volatile|relaxed|acquire? global|const|shared|shared::cta|local|param? ca|cg|cs|lu|cv? nc?" +
            prefetch,
        lower_load},
       {"ldu global?", lower_load},
       {"st weak|volatile|relaxed|release? global|shared|shared::cta|local|param? wb|cg|cs|wt?",
        lower_store}},
      "cta|gpu|sys? L1::evict_normal|L1::evict_unchanged|L1::evict_first|L1::evict_last|L1::no_allocate? "
      "L2::cache_hint? v2|v4? b8|b16|b32|b64|u8|u16|u32|u64|s8|s16|s32|s64|f32|f64");
  forms.add({{"cp async ca|cg shared|shared::cta global L2::cache_hint?" + prefetch, lower_copy},
             {"cp async commit_group|wait_group|wait_all", lower_copy_group},
             {"cvta to? global|const|shared|shared::cta|local|param u64", lower_cvta}});
}

} // namespace ptxsim
