#include "codegen/cuda/schedule/horizontal_fusion.h"

#include <llvm/Support/FormatVariadic.h>
#include <mlir/Dialect/LLVMIR/NVVMDialect.h>

#include <map>

namespace fhc::cuda {
namespace {

/// A CUDA kernel can have 32,764 bytes of parameters.
constexpr size_t max_parameters = 4095;
/// In a block of up to this many threads, each can still have as many registers as in a narrower block.
constexpr int64_t max_widened_threads = 256;
/// This is more blocks than any GPU holds at once. A member with more tasks strides over them.
constexpr int64_t max_blocks_of_member = 8 * typical_multiprocessors;
/// This much shared memory still leaves room for as many blocks as a multiprocessor can hold.
constexpr int64_t slight_shared_bytes = 24 << 10;

/// Tells whether `member` may join the launch that `first` began. `first` must need at least as much shared
/// memory.
bool can_join(const DeviceFunction& first, const DeviceFunction& member) {
  // A member that fills the GPU many times over would lose more from lower occupancy than a launch costs.
  const bool is_crowded = member.blocks > 2 * max_blocks_of_member &&
                          first.shared_bytes > std::max(member.shared_bytes, slight_shared_bytes);
  return !is_crowded &&
         (first.threads == member.threads || std::max(first.threads, member.threads) <= max_widened_threads);
}

/// The calls of one device function, with the numbers of the entry's parameters that each call passes on.
struct Calls {
  const DeviceFunction* device_function;
  int64_t blocks; ///< Each call has this many blocks.
  SmallVector<SmallVector<int64_t>, 1> parameters = {};
};

int64_t blocks_of(ArrayRef<Calls> all) {
  return llvm::sum_of(
      llvm::map_range(all, [](const Calls& calls) { return calls.blocks * std::ssize(calls.parameters); }));
}

/// Finds a block's device function, and then its arguments, by binary search on the block's number. So each
/// function's code is in an entry only once, however often it is called.
class Dispatch {
public:
  Dispatch(Builder& code, Vals parameters, int64_t threads)
      : code_(code), parameters_(std::move(parameters)), threads_(threads) {}

  void to_function(ArrayRef<Calls> all, Val block) const {
    if (all.size() > 1) {
      const ArrayRef<Calls> front = all.take_front(all.size() / 2);
      code_.branch(
          block < blocks_of(front), [&] { return to_function(front, block), Vals(); },
          [&] { return to_function(all.drop_front(front.size()), block - blocks_of(front)), Vals(); });
      return;
    }
    const Calls& calls = all.front();
    const Val number = divide_unsigned(block, calls.blocks);
    call(*calls.device_function, arguments(calls.parameters, number),
         calls.parameters.size() > 1 ? block - (number * calls.blocks) : block,
         code_.constant(block.type(), calls.blocks));
  }

  Vals arguments(ArrayRef<SmallVector<int64_t>> choices, Val number) const {
    if (choices.size() == 1)
      return llvm::map_to_vector(choices[0], [&](int64_t i) { return parameters_[i]; });
    const size_t half = choices.size() / 2;
    return code_.branch(
        number < half, [&] { return arguments(choices.take_front(half), number); },
        [&] { return arguments(choices.drop_front(half), number - half); });
  }

  void call(const DeviceFunction& device_function, Vals given, Val block, Val blocks) const {
    given.append({block, blocks});
    const auto emit = [&] {
      mlir::LLVM::CallOp::create(code_.ops, code_.location, device_function.function,
                                 llvm::map_to_vector(given, [](Val x) { return x.value(); }));
    };
    if (device_function.threads == threads_) return emit();
    code_.when(thread_number(code_) < device_function.threads, emit);
  }

private:
  Builder& code_;
  Vals parameters_;
  int64_t threads_;
};

/// Gives the entry's parameters, moved to this block's sequence and slot. The first is always the sizes.
Vals own_parameters(Builder& code, ArrayRef<Argument> arguments, int64_t slot_size) {
  const mlir::Type i64 = code.ops.getI64Type();
  Vals parameters;
  for (const auto [argument, given] : llvm::zip(arguments, code.ops.getInsertionBlock()->getArguments())) {
    Val parameter(code, given);
    if (argument.sequence_stride != 0) {
      const Val sequence = code.emit<mlir::NVVM::BlockIdYOp>(code.ops.getI32Type());
      parameter =
          offset_pointer(parameter, cast_to<mlir::arith::ExtUIOp>(i64, sequence) * argument.sequence_stride);
    }
    if (argument.slot_stride != 0)
      parameter = offset_pointer(parameter, load_word(parameters[0], slot_size, i64) * argument.slot_stride);
    parameters.push_back(parameter);
  }
  return parameters;
}

void write_entry(ModuleOp module, const Program::Function& function, ArrayRef<Calls> all,
                 ArrayRef<Argument> arguments, int64_t slot_size) {
  using mlir::NVVM::NVVMDialect;
  OpBuilder ops(module.getContext());
  const auto types = llvm::map_to_vector(arguments, [&](const fh_argument& argument) {
    return argument.kind == FH_ARGUMENT_COUNTER ? ops.getI64Type() : global_pointer(ops);
  });
  Builder code(ops, all.front().device_function->function->getLoc());
  auto entry = add_function(ops, module, code.location, function.name, types);
  entry->setAttr(NVVMDialect::getKernelFuncAttrName(), ops.getUnitAttr());
  entry->setAttr(NVVMDialect::getReqntidAttrName(),
                 ops.getDenseI32ArrayAttr({static_cast<int32_t>(function.threads)}));
  entry->setAttr(NVVMDialect::getMinctasmAttrName(),
                 ops.getI32IntegerAttr(static_cast<int32_t>(function.resident_blocks)));

  const Dispatch dispatch(code, own_parameters(code, arguments, slot_size), function.threads);
  const Val block = code.emit<mlir::NVVM::BlockIdXOp>(ops.getI32Type());
  if (function.least_blocks > 1)
    dispatch.to_function(all, block);
  else
    dispatch.call(*all.front().device_function, dispatch.arguments(all.front().parameters, {}), block,
                  code.emit<mlir::NVVM::GridDimXOp>(ops.getI32Type()));
  mlir::LLVM::ReturnOp::create(ops, code.location, mlir::ValueRange());
}

} // namespace

SmallVector<Program::Launch, 1> HorizontalFuser::launches_for(SmallVector<Member, 0> members) {
  // Blocks start in order, and those that need the most memory tend to run the longest.
  llvm::sort(members, [](const Member& a, const Member& b) {
    return std::forward_as_tuple(b.device_function->shared_bytes, a.device_function->name) <
               std::forward_as_tuple(a.device_function->shared_bytes, b.device_function->name) ||
           (a.device_function == b.device_function &&
            a.range.job.front()->isBeforeInBlock(b.range.job.front()));
  });
  struct Group {
    SmallVector<Member, 0> members;
    size_t parameters = 0; ///< This is an upper bound.
  };
  SmallVector<Group, 1> groups;
  for (Member& member : members) {
    Group* group = llvm::find_if(groups, [&](const Group& one) {
      return can_join(*one.members.front().device_function, *member.device_function) &&
             one.parameters + member.arguments.size() <= max_parameters;
    });
    if (group == groups.end()) group = &groups.emplace_back();
    group->parameters += member.arguments.size();
    group->members.push_back(std::move(member));
  }
  return llvm::map_to_vector<1>(groups, [&](Group& group) { return launch_for(group.members); });
}

Program::Launch HorizontalFuser::launch_for(llvm::MutableArrayRef<Member> members) {
  const bool is_alone = members.size() == 1;
  Program::Launch launch;
  std::map<std::pair<int64_t, int64_t>, int64_t> passed;
  SmallVector<Calls, 1> all;
  std::string signature;
  for (Member& member : members) {
    const DeviceFunction& device_function = *member.device_function;
    member.range.blocks =
        is_alone ? device_function.blocks : std::min(device_function.blocks, max_blocks_of_member);
    launch.ranges.push_back(member.range);
    if (all.empty() || all.back().device_function != &device_function)
      all.push_back({&device_function, member.range.blocks});
    SmallVector<int64_t>& parameters = all.back().parameters.emplace_back();
    signature += device_function.name;
    for (const Argument& argument : member.arguments) {
      const auto [known, is_new] = passed.try_emplace({argument.kind, argument.at}, launch.arguments.size());
      // A function that is launched alone gets one entry, whichever of its arguments happen to be equal.
      parameters.push_back(is_alone ? std::ssize(launch.arguments) : known->second);
      if (is_new || is_alone) launch.arguments.push_back(argument);
      signature +=
          llvm::formatv(" {}:{}:{}", parameters.back(), argument.slot_stride, argument.sequence_stride);
    }
  }

  const auto [known, is_new] = numbers_.try_emplace(signature, program_.functions.size());
  launch.function = known->second;
  if (!is_new) return launch;
  const DeviceFunction& first = *members.front().device_function;
  const std::string number = std::to_string(launch.function);
  // A device function has several entries if its arguments move in different ways.
  std::string name = is_alone ? first.name : "fh_wave_" + number;
  if (!names_.insert(name).second) name += "_entry" + number;
  Program::Function function{.name = name,
                             .threads = first.threads,
                             .blocks = blocks_of(all),
                             .least_blocks = is_alone ? 1 : blocks_of(all),
                             .shared_bytes = first.shared_bytes,
                             .resident_blocks = first.resident_blocks,
                             .is_needed = is_alone ? first.is_needed : 1};
  for (const Calls& calls : all) {
    function.threads = std::max(function.threads, calls.device_function->threads);
    function.resident_blocks = std::min(function.resident_blocks, calls.device_function->resident_blocks);
  }
  write_entry(code_, function, all, launch.arguments, program_.slot_size);
  program_.functions.push_back(std::move(function));
  return launch;
}

} // namespace fhc::cuda
