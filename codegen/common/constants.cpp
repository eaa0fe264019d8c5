#include "codegen/common/constants.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/xxhash.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

namespace fhc {
namespace {

constexpr unsigned gpu_global_space = 1;
/// `Builder::is_for_gpu` promises this of every buffer.
constexpr uint64_t constants_alignment = 16;

const llvm::fltSemantics& semantics_of(DType dtype) {
  if (dtype == DType::f16) return llvm::APFloat::IEEEhalf();
  if (dtype == DType::bf16) return llvm::APFloat::BFloat();
  return dtype == DType::f32 ? llvm::APFloat::IEEEsingle() : llvm::APFloat::IEEEdouble();
}

uint64_t bits_of_number(mlir::Attribute number, DType dtype) {
  if (auto integer = dyn_cast<mlir::IntegerAttr>(number)) return integer.getInt();
  llvm::APFloat real = cast<mlir::FloatAttr>(number).getValue();
  bool inexact = false;
  real.convert(semantics_of(dtype), llvm::APFloat::rmNearestTiesToEven, &inexact);
  return real.bitcastToAPInt().getZExtValue();
}

/// Every target is little-endian.
std::string stored_bytes(DenseOp op) {
  const DType dtype = type_of(op).dtype;
  std::string bytes;
  for (int64_t i = 0; i < op.getCount(); ++i) {
    const uint64_t bits = bits_of_number(op.getNumber(i), dtype);
    for (int64_t byte = 0; byte < byte_width(dtype); ++byte)
      bytes.push_back(static_cast<char>(bits >> (8 * byte)));
  }
  return bytes;
}

} // namespace

Val address_of_constants(Builder& code, DenseOp op) { return address_of_constants(code, stored_bytes(op)); }

Val address_of_constants(Builder& code, const std::string& bytes) {
  namespace LLVM = mlir::LLVM;
  // The name comes from the contents, so that kernels share equal numbers, and a cached kernel stays valid.
  const llvm::XXH128_hash_t hash = llvm::xxh3_128bits(llvm::arrayRefFromStringRef(bytes));
  const std::string name = "fh_constants_" + llvm::utohexstr(hash.high64) + "_" + llvm::utohexstr(hash.low64);
  auto module = code.ops.getInsertionBlock()->getParentOp()->getParentOfType<ModuleOp>();
  auto global = module.lookupSymbol<LLVM::GlobalOp>(name);
  if (!global) {
    OpBuilder ops = OpBuilder::atBlockBegin(module.getBody());
    global =
        LLVM::GlobalOp::create(ops, code.location, LLVM::LLVMArrayType::get(ops.getI8Type(), bytes.size()),
                               /*isConstant=*/true, LLVM::Linkage::Private, name, ops.getStringAttr(bytes),
                               constants_alignment, code.is_for_gpu ? gpu_global_space : 0);
  }
  return code.emit<LLVM::AddressOfOp>(global);
}

} // namespace fhc
