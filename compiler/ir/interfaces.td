// What the passes and the generators ask of heroes and views, so that they need not name each one.

include "compiler/ir/dialect.td"

def Fh_Hero : OpInterface<"Hero"> {
  let cppNamespace = "::fhc";
  let description = [{
    A hero fixes the loop nest of its kernel, and has a generator on each back end. Every other tensor op is a
    function of an index, which fusion may compute as a hero reads its operands.

    Each method has a safe default. An op overrides one by declaring a member function of that name.
  }];
  let methods = [
    InterfaceMethod<[{
      Gives the one axis along which the op combines elements, if it treats all others as a batch. Passes may
      then split it along any other axis.
    }], "std::optional<int64_t>", "getLineAxis", (ins), "", "return std::nullopt;">,
    InterfaceMethod<[{
      Gives the numbers of the operands whose elements become terms of a sum. `fhc check` perturbs those to
      learn how much cancellation there is.
    }], "::llvm::SmallVector<unsigned>", "getSummedOperands", (ins), "", "return {};">,
    InterfaceMethod<[{
      Gives pairs of sizes (needed, available). A call is refused unless needed <= available for each.
    }], "::llvm::SmallVector<std::pair<::fh::Dim, ::fh::Dim>, 0>", "getSizeChecks", (ins), "", "return {};">,
    InterfaceMethod<[{
      Gives the type in which the op multiplies.
    }], "::fhc::Compute", "getCompute", (ins), "", "return ::fhc::Compute::full;">
  ];
}

def Fh_View : OpInterface<"View"> {
  let cppNamespace = "::fhc";
  let description = [{
    Each element of a view is one element of its operand, found by arithmetic on its index. The element emitter
    generates that arithmetic from the index map, for every back end.
  }];
  let methods = [
    InterfaceMethod<[{
      Says how the operand's coordinates follow from the result's. It may leave out axes of extent 1.
    }], "::fhc::IndexMap", "getIndexMap">
  ];
}

// The result is the first operand with some elements changed, so both can lie in the same memory.
def Fh_InPlace : NativeOpTrait<"InPlace"> {
  let cppNamespace = "::fhc";
}
