#include "codegen/cpu/attention/query_block.h"

#include "codegen/common/maths.h"
#include "codegen/common/numerics.h"
#include "codegen/cpu/microkernels/matrix_copy.h"

namespace fhc::cpu {

QueryBlock::QueryBlock(const Attention& attention, int64_t slots)
    : a_(attention), indices_(attention.kernel.indices), tile_(attention.product_tile),
      tile_keys_(attention.tile_keys), keys(key_rows(a_.key_width)), scores(per_key()),
      tile_maxima(a_.kernel.scratch(a_.dtype, size())), decays_(a_.kernel.scratch(a_.dtype, size())),
      gains_(a_.kernel.scratch(a_.dtype, size())), slot_size_((3 + a_.key_width) * size()),
      slots_(a_.kernel.scratch(a_.dtype, slots * slot_size_)) {}

Rows QueryBlock::rows(int64_t count, int64_t width) const {
  const int64_t stride = round_up(round_up(width, tile_.rows), a_.lanes);
  return {a_.kernel.scratch(a_.dtype, count * stride), width, stride};
}

void QueryBlock::clear(const Buffer& buffer, int64_t width) const {
  indices_.for_each(round_up(width, tile_.rows) * size(), a_.lanes,
                    [&](const Index& i) { buffer.store_vector(i, a_.filled(0)); });
}

void QueryBlock::move_to(const Attention::Group& group, const Index& number, const Index& slot) {
  group_ = group;
  first_ = number * size();
  count_ = min(indices_.of(a_.tokens * a_.heads) - first_, size());
  const auto part = [&](int64_t row, DType dtype) {
    return slots_.from((slot * slot_size_) + (row * size()), dtype);
  };
  maxima = part(0, a_.dtype);
  totals = part(1, a_.dtype);
  positions_ = part(2, DType::i32);
  queries_ = part(3, a_.dtype);
}

void QueryBlock::begin() const {
  transpose_in(a_.queries, a_.scale, queries_);
  indices_.for_each(size(), [&](const Index& lane) {
    positions_.store(lane,
                     convert(indices_.value(position_of(min(lane, count_ - 1))), DType::i64, DType::i32));
  });
  for (int64_t lane = 0; lane < size(); lane += a_.lanes) {
    maxima.store_vector(lane, a_.filled(minus_infinity));
    totals.store_vector(lane, a_.filled(0));
  }
}

Coordinates QueryBlock::coordinates(const Index& query, const Index& element) const {
  return a_.of_head(group_, (first_ + query) / a_.heads, (first_ + query) % a_.heads, element);
}

void QueryBlock::transpose_in(Value tensor, double factor, const Buffer& into) const {
  const auto read = [&](const Index& e, const Index& lane, const Lanes& lanes) {
    return a_.kernel.elements.at(tensor, coordinates(min(lane, count_ - 1), e), lanes) * factor;
  };
  const auto write = [&](const Index& e, const Index& lane, Val value, const Lanes& lanes) {
    into.store((e * size()) + lane, value, lanes);
  };
  copy_transposing(a_.kernel, {indices_.of(shape_of(tensor).back()), size(), a_.dtype, read, write});
}

void QueryBlock::transpose_out(const Buffer& from, function_ref<Val(Index)> factor, Value result) const {
  const auto read = [&](const Index& query, const Index& e, const Lanes&) {
    return from.load((e * size()) + query, {a_.lanes});
  };
  const auto write = [&](const Index& query, const Index& e, Val value, const Lanes& lanes) {
    a_.kernel.store(result, coordinates(query, e), value * factor(query), lanes);
  };
  copy_transposing(a_.kernel, {count_, indices_.of(shape_of(result).back()), a_.dtype, read, write});
}

Index QueryBlock::end_for(const Index& position) const {
  return a_.causal ? indices_.of(max(indices_.value(position + 1), 0)) : indices_.of(a_.key_count);
}

void QueryBlock::for_each_key_tile(const Index& first_block, const Index& blocks,
                                   function_ref<void(const KeyTile&)> body) const {
  const Index last_query = min((first_block + blocks) * size(), indices_.of(a_.tokens * a_.heads)) - 1;
  const Index first = a_.first_visible(position_in_group(first_block * size()));
  const Attention::KeyTiles tiles = a_.key_tiles(first, end_for(position_in_group(last_query)));
  indices_.for_each(tiles.count, [&](const Index& number) { body(tiles[number]); });
}

KeyTile QueryBlock::visible_part(const KeyTile& tile) const {
  if (!a_.causal) return tile;
  const Val ahead = indices_.value(end_for(position_of(count_ - 1)) - tile.first);
  return {tile.first, min(tile.count, indices_.of(max(ahead, 0)))};
}

void QueryBlock::multiply_rows(const Rows& rows, const Index& count, const Buffer& transposed,
                               const Buffer& result) const {
  indices_.for_each(count, tile_.rows, [&](const Index& key) {
    const auto scalar = [&](int64_t row, const Index& e) {
      return rows.buffer.load(((key + row) * rows.stride) + e);
    };
    const auto vector = [&](const Index& e, int64_t lane) {
      return transposed.load_vector((e * size()) + lane, a_.lanes);
    };
    const Vals sums =
        tile_.multiply(indices_, rows.width, tile_.zeros(a_.kernel.code, a_.dtype), {scalar, vector});
    tile_.store(sums, result, key * size(), size());
  });
}

Val QueryBlock::pack_keys(const Attention::Group& group, const KeyTile& tile) const {
  return a_.pack(a_.keys, group, tile.first, tile.count, keys.buffer, keys.stride);
}

// This is block sparsity, as in FlexAttention, but found as the kernel goes. Looking at a tile of the mask
// costs a few hundredths of its products, and less if the heads share it.
void QueryBlock::unless_masked(const KeyTile& tile, function_ref<void(Val)> body) const {
  if (!a_.mask || type_of(a_.mask).dtype != DType::boolean) return body({});
  auto repeated = a_.mask.getDefiningOp<BroadcastOp>();
  const bool is_shared =
      repeated && (type_of(repeated.getInput()).rank() < 3 || type_of(repeated.getInput()).extent(-3) == 1);
  const int64_t heads = is_shared ? 1 : a_.heads;
  const Index first = is_shared ? first_ / a_.heads : first_;
  const Index count = is_shared ? ((first_ + count_ - 1) / a_.heads) - first + 1 : count_;

  const Val none = a_.filled(0) > 0;
  const Vals met = indices_.fold(count, 1, {none, none}, [&](const Index& row, const Vals& so_far) {
    const auto look = [&](const Index& key, const Lanes& lanes, const Vals& found) {
      const Val seen =
          a_.mask_at(group_, (first + row) / heads, (first + row) % heads, tile.first + key, lanes)
              .spread(a_.lanes);
      const auto within = [&](Val flags) { return lanes.mask ? flags & lanes.mask : flags; };
      return Vals{found[0] | within(seen), found[1] | within(~seen)};
    };
    return indices_.fold_vectors(tile.count, a_.lanes, so_far, look);
  });
  a_.kernel.code.when(any_lane(met[0]), [&] { body(any_lane(met[1])); });
}

void QueryBlock::score(const KeyTile& tile, Val hides_some) const {
  multiply_rows(keys, tile.count, queries_, scores);
  if (hides_some && a_.modifier.block == nullptr)
    a_.kernel.code.when(hides_some, [&] { change_scores(tile); });
  else if (a_.changes_scores())
    change_scores(tile);
  if (a_.causal) apply_causality(tile);
}

// The scores are opaque, or else LLVM would store only the hidden ones under a mask, which is slow on AMD's
// processors.
Val QueryBlock::scores_to_hide(const Index& place) const {
  return opaque(scores.load_vector(place, a_.lanes));
}

void QueryBlock::change_scores(const KeyTile& tile) const {
  indices_.for_each_vector(count_, a_.lanes, [&](const Index& query, const Lanes& lanes) {
    const Index number = first_ + query;
    indices_.for_each(tile.count, [&](const Index& key) {
      const Index place = (key * size()) + query;
      const Attention::Score score = a_.score_of(scores_to_hide(place), group_, number / a_.heads,
                                                 number % a_.heads, tile.first + key, lanes);
      scores.store(place, score.value, {a_.lanes});
      if (slopes) slopes->store(place, score.slope, {a_.lanes});
    });
  });
}

void QueryBlock::apply_causality(const KeyTile& tile) const {
  const Val is_cut = (indices_.value(tile.first + tile.count - 1) > indices_.value(position_of(0))) |
                     (indices_.value(tile.first) < indices_.value(a_.first_visible(position_of(count_ - 1))));
  a_.kernel.code.when(is_cut, [&] {
    indices_.for_each(tile.count, [&](const Index& key) {
      for (int64_t lane = 0; lane < size(); lane += a_.lanes) {
        const Val age = positions_.load_vector(lane, a_.lanes) -
                        convert(indices_.value(tile.first + key), DType::i64, DType::i32);
        const Val is_seen = a_.window == 0 ? age >= 0 : (age >= 0) & (age < a_.window);
        const Index place = (key * size()) + lane;
        scores.store_vector(place, select(is_seen, scores_to_hide(place), minus_infinity));
      }
    });
  });
}

/// Adds the weights of one vector of queries in the order of a vector of keys, which is how decoding adds
/// them. The tree pairs keys that lie half a vector apart, then a quarter, and so on, so a short first tile
/// may begin at any lane.
Val QueryBlock::tile_total(const KeyTile& tile, const Index& lane) const {
  const Microkernel column{a_.lanes, 1, a_.lanes};
  Vals sums = indices_.fold(tile.count, a_.lanes, column.zeros(a_.kernel.code, a_.dtype),
                            [&](const Index& key, Vals so_far) {
                              const Vals weights = column.load(scores, (key * size()) + lane, size());
                              for (const auto [sum, weight] : llvm::zip(so_far, weights)) sum = sum + weight;
                              return so_far;
                            });
  for (int64_t half = a_.lanes / 2; half > 0; half /= 2)
    for (int64_t i = 0; i < half; ++i) sums[i] = sums[i] + sums[i + half];
  return sums[0];
}

void QueryBlock::update_softmax(const KeyTile& tile) const {
  const Microkernel row{1, tile_.vectors, a_.lanes};
  const Vals greatest = indices_.fold(
      tile.count, 1, Vals(tile_.vectors, a_.filled(minus_infinity)), [&](const Index& key, Vals so_far) {
        for (const auto [best, score] : llvm::zip(so_far, row.load(scores, key * size(), 0)))
          best = quick_max(score, best);
        return so_far;
      });
  row.store(greatest, tile_maxima, 0, 0);
  const Vals shifts = llvm::map_to_vector(greatest, softmax_shift);
  indices_.for_each(tile.count, [&](const Index& key) {
    Vals weights = row.load(scores, key * size(), 0);
    for (const auto [weight, shift] : llvm::zip(weights, shifts)) weight = maths::exp(weight - shift);
    row.store(weights, scores, key * size(), 0);
  });
  indices_.for_each((ceil_div(tile.count, a_.lanes) * a_.lanes) - tile.count, [&](const Index& spare) {
    row.store(row.zeros(a_.kernel.code, a_.dtype), scores, (tile.count + spare) * size(), 0);
  });

  indices_.for_each(size(), a_.lanes, [&](const Index& lane) {
    // The old maxima are opaque for the reason that the scores are.
    const Merge merge =
        Merge::of(opaque(maxima.load_vector(lane, a_.lanes)), tile_maxima.load_vector(lane, a_.lanes));
    maxima.store_vector(lane, merge.maximum);
    decays_.store_vector(lane, merge.decay);
    gains_.store_vector(lane, merge.gain);
    const Val of_tile = tile_total(tile, lane);
    totals.store_vector(lane, merge(totals.load_vector(lane, a_.lanes), of_tile));
  });
}

Val QueryBlock::normaliser(const Index& query, const Lanes& lanes) const {
  return a_.normaliser(maxima.load(query, lanes), totals.load(query, lanes), group_,
                       (first_ + query) % a_.heads, lanes);
}

void QueryBlock::add_weighted_rows(const Rows& rows, const Index& count, Val has_non_finite,
                                   const Buffer& weights, const Buffer& sums, bool merges) const {
  const auto multiply = [&](bool is_careful) {
    indices_.for_each(rows.width, tile_.rows, [&](const Index& e) {
      const auto scalar = [&](int64_t row, const Index& key) {
        return rows.buffer.load((key * rows.stride) + e + row);
      };
      const auto vector = [&](const Index& key, int64_t lane) {
        return weights.load_vector((key * size()) + lane, a_.lanes);
      };
      const auto carefully = [](Val value, Val weight, Val sum) {
        return add_if_weighted(weight, value, sum);
      };
      Microkernel::Factors factors{scalar, vector};
      if (is_careful) factors.accumulate = carefully;
      const Vals of_tile = tile_.multiply(indices_, count, tile_.zeros(a_.kernel.code, a_.dtype), factors);
      if (!merges) return tile_.add(of_tile, sums, e * size(), size());
      for (int64_t i = 0; i < std::ssize(of_tile); ++i) {
        const int64_t lane = i % tile_.vectors * a_.lanes;
        const Merge merge{{}, decays_.load_vector(lane, a_.lanes), gains_.load_vector(lane, a_.lanes)};
        const Index at = (e * size()) + tile_.offset_of(i, size());
        const Val earlier = sums.load_vector(at, a_.lanes);
        sums.store_vector(at, is_careful ? merge.carefully(earlier, of_tile[i]) : merge(earlier, of_tile[i]));
      }
    });
    return Vals();
  };
  a_.kernel.code.branch(has_non_finite, [&] { return multiply(true); }, [&] { return multiply(false); });
}

} // namespace fhc::cpu
