#include "tests/ptxsim/lower/builder.h"

#include "tests/ptxsim/lower/lanewise.h"

#include <algorithm>

namespace ptxsim {
namespace {

/// This many inaccessible bytes lie before each shared variable, to catch an overrun of its neighbour. A
/// multiple of 128 leaves every address in its bank.
constexpr uint64_t red_zone = 128;
constexpr uint64_t max_parameter_bytes = 32764, max_local_bytes = 512 * 1024;
constexpr size_t max_steps = size_t{1} << 22;

template <class T>
T identity(T value) {
  return value;
}
bool logical_not(bool value) { return !value; }

void jump_always(const Step& step, Warp& warp) { warp.branch(warp.active(), step.immediate); }

template <bool Wanted>
void jump_when(const Step& step, Warp& warp) {
  warp.require(step.in[0], "the condition");
  const Mask lanes = warp.holds(step.in[0]);
  warp.branch(warp.active() & (Wanted ? lanes : ~lanes), step.immediate);
}

uint64_t append(uint64_t& used, const Variable& variable, uint64_t limit) {
  const uint64_t offset = round_up(used, variable.alignment);
  used = offset + variable.bytes;
  if (used > limit) reject(variable.line, {variable.name, " ends past the limit of ", limit, " bytes"});
  return offset;
}

uint64_t next_shared(const Kernel& kernel, uint64_t alignment) {
  const Extent last = kernel.shared_variables.empty() ? Extent{} : kernel.shared_variables.back();
  return round_up(last.offset + last.bytes + red_zone, alignment);
}

} // namespace

Value Builder::add_rows(unsigned bits, Mask undefined) {
  const RowId row = kernel.undefined.size();
  kernel.undefined.resize(row + (bits > 32 ? 2 : 1), undefined);
  is_read_.resize(kernel.undefined.size());
  return {row, static_cast<uint8_t>(bits)};
}

void Builder::fill(Value rows, uint64_t value) {
  kernel.constants.push_back({rows.row, static_cast<uint32_t>(value)});
  if (rows.bits > 32) kernel.constants.push_back({rows.row + 1, static_cast<uint32_t>(value >> 32)});
}

Value Builder::new_register(unsigned bits) { return add_rows(bits, all_lanes); }

Value Builder::temporary(unsigned bits) {
  if (temporaries_used_ == temporaries_.size()) temporaries_.push_back(new_register(64).row);
  return {temporaries_[temporaries_used_++], static_cast<uint8_t>(bits)};
}

Value Builder::constant(uint64_t value, unsigned bits) {
  const auto [known, added] = constants_.try_emplace({value, bits > 32}, kernel.undefined.size());
  if (added) fill(add_rows(bits, 0), value);
  return {known->second, static_cast<uint8_t>(bits)};
}

Value Builder::argument(Extent source) {
  const Value value = add_rows(8 * source.bytes, 0);
  kernel.arguments.push_back({value.row, {source.offset, std::min<uint64_t>(source.bytes, 4)}});
  if (source.bytes > 4) kernel.arguments.push_back({value.row + 1, {source.offset + 4, 4}});
  return value;
}

Value Builder::special(uint32_t (*value)(const ThreadPlace&)) {
  for (const Kernel::Special& known : kernel.specials)
    if (known.value == value) return {known.row, 32};
  const Value row = add_rows(32, 0);
  kernel.specials.push_back({row.row, value});
  return row;
}

Value Builder::carry() {
  if (!carry_) carry_ = new_register(1);
  return *carry_;
}

uint64_t Builder::place_parameter(const Variable& variable) {
  kernel.parameters.push_back(
      {append(kernel.parameter_bytes, variable, max_parameter_bytes), variable.bytes});
  return kernel.parameters.back().offset;
}

uint64_t Builder::place_local(const Variable& variable) {
  return append(kernel.local_bytes, variable, max_local_bytes);
}

Value Builder::place_shared(const Variable& variable) {
  if (variable.external) {
    dynamic_alignment_ = std::max(dynamic_alignment_, variable.alignment);
    if (!dynamic_shared_) dynamic_shared_ = add_rows(64, 0);
    return *dynamic_shared_;
  }
  kernel.static_shared_bytes = round_up(kernel.static_shared_bytes, variable.alignment) + variable.bytes;
  kernel.shared_variables.push_back({next_shared(kernel, variable.alignment), variable.bytes});
  return constant(kernel.shared_variables.back().offset, 64);
}

void Builder::begin_instruction(int line) {
  if (kernel.steps.size() > max_steps) reject(line, {"the kernel has over ", max_steps, " steps"});
  line_ = line;
  temporaries_used_ = 0;
  fresh_.reset();
}

void Builder::end_instruction() { kernel.steps.back().ends_instruction = true; }

Step& Builder::emit(Handler run, const Values& outputs, const Values& inputs, int64_t immediate) {
  Step step{.run = run, .immediate = immediate, .line = line_};
  for (const Value& output : outputs) step.out.at(step.outputs++) = output.row;
  for (const Value& input : inputs) {
    step.in.at(step.inputs++) = input.row;
    is_read_[input.row] = is_read_[input.row + (input.bits > 32)] = true;
  }
  fresh_.reset();
  return kernel.steps.emplace_back(step);
}

Value Builder::apply(const Operation& operation, const Values& inputs) {
  const Value result = temporary(operation.result.bits);
  emit(operation.run, {result}, inputs).flow = operation.flow;
  fresh_ = result.row;
  return result;
}

void Builder::move(Value to, Value from) {
  if (fresh_ != from.row || (to.bits > 32) != (from.bits > 32))
    apply(to.bits > 32 ? lanewise<identity<uint64_t>> : lanewise<identity<uint32_t>>.defined(Flow::copied),
          {from});
  kernel.steps.back().out[0] = to.row;
  fresh_.reset();
}

Value Builder::invert(Value predicate) { return apply(lanewise<logical_not>, {predicate}); }

void Builder::excuse_gaps(uint16_t used_bytes, unsigned bytes_per_output) {
  kernel.steps.back().used_bytes = used_bytes;
  loads_.emplace_back(kernel.steps.size() - 1, bytes_per_output);
}

void Builder::drop_unread_elements(Step& load, unsigned bytes_per_output) const {
  uint16_t read = 0;
  for (unsigned i = 0; i < load.outputs; ++i)
    if (is_read_[load.out[i]]) read |= bytes_in_line(i * bytes_per_output, bytes_per_output);
  if (read != 0) load.used_bytes &= read;
}

int64_t Builder::add_product(GroupProduct product) {
  for (const RowId row : product.sums) is_read_[row] = true;
  for (const RowId row : product.a_registers) is_read_[row] = true;
  kernel.products.push_back(std::move(product));
  return std::ssize(kernel.products) - 1;
}

void Builder::watch_registers_of_products() {
  std::vector<bool> watched(kernel.undefined.size());
  for (const GroupProduct& product : kernel.products) {
    for (const RowId row : product.sums) watched[row] = true;
    for (const RowId row : product.a_registers) watched[row] = true;
  }
  for (bool grown = true; std::exchange(grown, false);)
    for (const Step& step : kernel.steps) {
      const bool joins = step.flow == Flow::copied && kernel.undefined[step.in[0]] != 0;
      if (joins && watched[step.in[0]] != watched[step.out[0]])
        watched[step.in[0]] = watched[step.out[0]] = grown = true;
    }
  const auto is_watched = [&](RowId row) -> bool { return watched[row]; };
  for (Step& step : kernel.steps)
    step.watched = std::any_of(step.in.begin(), step.in.begin() + step.inputs, is_watched) ||
                   std::any_of(step.out.begin(), step.out.begin() + step.outputs, is_watched);
}

Label Builder::new_label() {
  labels_.push_back(0);
  return static_cast<Label>(labels_.size() - 1);
}

void Builder::place(Label label) { labels_[static_cast<uint32_t>(label)] = kernel.steps.size(); }

void Builder::jump(Label target) {
  jumps_.push_back(kernel.steps.size());
  emit(jump_always, {}, {}, static_cast<uint32_t>(target));
}

void Builder::jump_if(Value predicate, bool wanted, Label target) {
  jumps_.push_back(kernel.steps.size());
  emit(wanted ? jump_when<true> : jump_when<false>, {}, {predicate}, static_cast<uint32_t>(target));
}

void Builder::exit() {
  emit([](const Step&, Warp& warp) { warp.exit(); }, {}, {});
}

void Builder::finish() {
  exit();
  for (const uint32_t jump : jumps_) kernel.steps[jump].immediate = labels_[kernel.steps[jump].immediate];
  for (const auto& [load, bytes] : loads_) drop_unread_elements(kernel.steps[load], bytes);
  if (!kernel.products.empty()) watch_registers_of_products();
  kernel.dynamic_shared_offset = next_shared(kernel, dynamic_alignment_);
  if (dynamic_shared_) fill(*dynamic_shared_, kernel.dynamic_shared_offset);
}

} // namespace ptxsim
