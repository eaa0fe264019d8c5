// The element emitter: any tensor op that is not a hero, as a function of an index.
//
// Asking for an element emits the code for it and for what it needs, down to the values that are bound
// to memory. A value on which all lanes agree is computed as a scalar, outside every loop that it does
// not depend on, and is remembered. That alone fuses a norm: its sum depends on the row only, so it is
// emitted as a loop of its own ahead of the loop over the row's columns.
#pragma once

#include "codegen/common/memory.h"

namespace fhc {

class Elements {
public:
  Elements(IndexBuilder& indices, int64_t reduction_lanes)
      : indices_(indices), reduction_lanes_(reduction_lanes) {}

  /// Supplies a tensor's elements. Where it gives a null value, the element is computed from its op.
  using Source = std::function<Val(const Coordinates&, const Lanes&)>;
  void bind(Value tensor, Source source) { sources_[tensor] = std::move(source); }

  /// Threads that run in step, such as a warp, and so can share a reduction that they all need.
  class Team {
  public:
    /// Whether all of them are at the insertion point, with the same coordinates.
    virtual bool is_together(const Coordinates& coordinates) = 0;
    /// Gives each of them the combination of the elements in [0, extent), for `reduction`.
    virtual Val fold(ReduceOp reduction, const Dim& extent, Val identity,
                     function_ref<Val(Index, const Lanes&)> element, function_ref<Val(Val, Val)> combine) = 0;

  protected:
    ~Team() = default;
  };
  void share_reductions(Team& team) { team_ = &team; }

  /// A vector of `lanes`, or a scalar if they would all be equal. At least one lane must be active.
  Val at(Value tensor, Coordinates coordinates, Lanes lanes = {});

  /// Gives the place in a view's operand of an element of its result.
  Coordinates through_view(View view, const Coordinates& coordinates);

  /// The position that an element of a gather's or a scatter's indices names.
  Index position(Value indices, const Coordinates& coordinates, const Lanes& lanes, const Dim& extent);

private:
  Val compute(Operation* op, const Coordinates& coordinates, const Lanes& lanes);
  Val concatenated(mlir::OperandRange parts, int64_t axis, const Coordinates& coordinates,
                   const Lanes& lanes);
  Val gathered(GatherOp op, const Coordinates& coordinates, const Lanes& lanes);
  Val reduced(ReduceOp op, const Coordinates& coordinates, const Lanes& lanes);

  struct Known {
    Coordinates coordinates;
    Value mask;
    Val value;
  };

  IndexBuilder& indices_;
  int64_t reduction_lanes_;
  Team* team_ = nullptr;
  DenseMap<Value, Source> sources_;
  DenseMap<Value, SmallVector<Known, 0>> known_;
};

} // namespace fhc
