// Writes the structures of runtime/core as constants. Each record lists its fields in the order of its
// header.
#pragma once

#include "compiler/ir/properties.h"
#include "runtime/core/model.h"

#include <llvm/IR/Constants.h>
#include <llvm/IR/Module.h>

namespace fhc {

class TableWriter {
public:
  using Constant = llvm::Constant;

  /// `sizes` are the model's, in the order in which a call passes them.
  TableWriter(llvm::Module& module, ArrayRef<fh::Symbol> sizes) : module_(module), sizes_(sizes) {}

  llvm::GlobalVariable* global(Constant* value) {
    auto* variable =
        new llvm::GlobalVariable(module_, value->getType(), true, llvm::GlobalValue::PrivateLinkage, value);
    variable->setUnnamedAddr(llvm::GlobalValue::UnnamedAddr::Global);
    return variable;
  }

  Constant* word(int64_t value) {
    return llvm::ConstantInt::getSigned(llvm::Type::getInt64Ty(module_.getContext()), value);
  }
  Constant* real(mlir::FloatAttr value) {
    return llvm::ConstantFP::get(llvm::Type::getDoubleTy(module_.getContext()),
                                 value ? value.getValueAsDouble() : 0);
  }
  Constant* text(StringRef value) {
    return global(llvm::ConstantDataArray::getString(module_.getContext(), value));
  }
  Constant* null() {
    return llvm::ConstantPointerNull::get(llvm::PointerType::getUnqual(module_.getContext()));
  }
  Constant* count(ArrayRef<Constant*> items) { return word(std::ssize(items)); }
  Constant* array(ArrayRef<Constant*> items) {
    return items.empty() ? null() : global(llvm::ConstantStruct::getAnon(items));
  }

  template <typename Struct>
  Constant* record(ArrayRef<Constant*> fields) {
    Constant* value = llvm::ConstantStruct::getAnon(fields);
    assert(module_.getDataLayout().getTypeAllocSize(value->getType()) == sizeof(Struct));
    return value;
  }

  Constant* number_of(StringRef size) { return word(place_among(sizes_, size)); }

  Constant* extent(const Dim& dim) {
    const auto terms = llvm::map_to_vector(dim.terms(), [&](const Dim::Term& term) {
      const auto factors = llvm::map_to_vector(term.factors, [&](const Dim::Factor& factor) {
        return record<fh_factor>(
            {number_of(factor.symbol.name.view()), word(factor.offset), word(factor.divisor)});
      });
      return record<fh_term>({word(term.coefficient), count(factors), array(factors)});
    });
    return record<fh_extent>(
        {text(dim.spelling(false).view()), word(dim.constant()), count(terms), array(terms)});
  }

protected:
  llvm::Module& module_;

private:
  ArrayRef<fh::Symbol> sizes_;
};

/// The tables of the code that runs on a device, for the host's to point to.
struct DeviceTables {
  std::function<llvm::Constant*(TableWriter&)> model;
  std::function<SmallVector<llvm::Constant*>(TableWriter&, EntryOp)> variants;
};

} // namespace fhc
