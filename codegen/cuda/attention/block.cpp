#include "codegen/cuda/attention/block.h"

namespace fhc::cuda {

OnlineSoftmax OnlineSoftmax::take(Vals& carried, const Tiles& tiles) {
  const int64_t rows = tiles.own_rows();
  OnlineSoftmax softmax{Vals(ArrayRef(carried).take_front(rows)), Vals(ArrayRef(carried).slice(rows, rows))};
  carried.erase(carried.begin(), carried.begin() + (2 * rows));
  return softmax;
}

Vals OnlineSoftmax::carried_with(const Vals& rest) const {
  Vals carried = maxima;
  carried.append(totals);
  carried.append(rest);
  return carried;
}

Vals OnlineSoftmax::advance(Fragment& scores, const Tiles& tiles) {
  Vals decays;
  for (const auto [row, maximum, total] : llvm::zip_equal(scores, maxima, totals)) {
    const Val old = maximum;
    for (const Val score : row) maximum = larger_number(score, maximum);
    maximum = tiles.across_row(maximum, larger_number);
    const Val shift = softmax_shift(maximum);
    decays.push_back(tiles.exp(old - shift));
    total = total * decays.back();
    for (Val& score : row) {
      score = tiles.exp(score - shift);
      total = total + score;
    }
  }
  return decays;
}

Vals OnlineSoftmax::finish(const Tiles& tiles, Vals sums) {
  if (tiles.shape.warps_across > 1) {
    Vals decays = std::exchange(maxima, tiles.across_warps(maxima, larger_number));
    for (const auto [decay, maximum] : llvm::zip_equal(decays, maxima))
      decay = tiles.exp(decay - softmax_shift(maximum));
    totals = tiles.scale_rows(totals, decays);
    sums = tiles.scale_rows(sums, decays);
  }
  for (Val& total : totals) total = tiles.across_row(total, std::plus<>());
  const Fragment own = {totals, sums};
  const Fragment whole = shaped_like(own, tiles.across_warps(flattened(own), std::plus<>()));
  totals = whole[0];
  return whole[1];
}

OnlineSoftmax AttentionBlock::empty_softmax() const {
  return {Vals(tiles().own_rows(), number(minus_infinity)), Vals(tiles().own_rows(), number(0))};
}

void AttentionBlock::enter_group(const Index& flat) {
  flat_group_ = flat;
  group_ = group(flat);
}

void AttentionBlock::for_each_task(Rows kind, function_ref<void(const Range&)> body) {
  IndexBuilder& indices = kernel.indices;
  const Dim rows = kind == Rows::queries ? queries_in_group(*this) : key_count;
  const int64_t size = tiles().shape.rows;
  const Index count = indices.of(rows);
  const Index blocks = ceil_div(count, size);
  const Index all_groups = indices.of(group_count());
  const int64_t most = group_count().max() * llvm::divideCeilSigned(rows.max(), size);
  kernel.for_each_task(all_groups * blocks, most, [&](const Index& task) {
    enter_group(task % all_groups);
    Index block = task / all_groups;
    if (kind == Rows::queries) block = indices.of(indices.value(blocks - 1 - block));
    const Index first = rows.max() <= size ? 0 : block * size;
    body({first, min(count - first, size)});
  });
}

Index AttentionBlock::slot_of(const Index& query) const {
  return (flat_group_ * kernel.indices.of(queries_in_group(*this))) + query;
}

Coordinates AttentionBlock::query_at(const Index& query, const Index& along) const {
  const Coordinates parts = kernel.indices.unflatten(query, {tokens, heads});
  return of_head(group_, parts[0], parts[1], along);
}

Tiles::Source AttentionBlock::by_query(Value tensor, double factor) const {
  return [=, this](const Index& query, const Index& along, const Lanes& lanes) {
    const Val value = kernel.elements.at(tensor, query_at(query, along), lanes);
    return factor == 1 ? value : value * factor;
  };
}

Tiles::Source AttentionBlock::by_key(Value tensor) const {
  return [=, this](const Index& key, const Index& along, const Lanes& lanes) {
    return kernel.elements.at(tensor, key_at(key, along), lanes);
  };
}

void AttentionBlock::store_by_query(Value result, const Range& rows, ArrayRef<Val> sums) const {
  tiles().write_sums(sums, shape_of(result).back().value(), rows,
                     [&](int64_t, const Index& query, const Index& along, Val value, const Lanes& lanes) {
                       kernel.store(result, query_at(query, along), value, lanes);
                     });
}

void AttentionBlock::store_by_key(Value result, const Range& rows, ArrayRef<Val> sums) const {
  tiles().write_sums(sums, shape_of(result).back().value(), rows,
                     [&](int64_t, const Index& key, const Index& along, Val value, const Lanes& lanes) {
                       kernel.store(result, key_at(key, along), value, lanes);
                     });
}

Index AttentionBlock::position_of(const Index& query) const {
  return kernel.indices.unflatten(query, {tokens, heads})[0] + kernel.indices.of(key_count - tokens);
}

Range AttentionBlock::between(Val first, Val end) const {
  return {kernel.indices.of(first), kernel.indices.of(max(end - first, 0))};
}

Range AttentionBlock::keys_seen_by(const Range& some_queries) const {
  IndexBuilder& indices = kernel.indices;
  if (!causal) return {0, indices.of(key_count)};
  return between(indices.value(first_visible(position_of(some_queries.first))),
                 indices.value(position_of(some_queries.last()) + 1));
}

Range AttentionBlock::queries_that_see(const Range& some_keys) const {
  IndexBuilder& indices = kernel.indices;
  if (!causal) return {0, indices.of(queries_in_group(*this))};
  const Index past = indices.of(key_count - tokens);
  Val end = indices.value(indices.of(tokens));
  if (window != 0) end = min(end, indices.value(some_keys.last() + window - past));
  return between(max(indices.value(some_keys.first - past), 0) * heads, end * heads);
}

Attention::Score AttentionBlock::score_at(Val product, const Index& query, const Index& key) const {
  const Coordinates parts = kernel.indices.unflatten(query, {tokens, heads});
  return score_of(product, group_, parts[0], parts[1], key, {});
}

Vals AttentionBlock::normalisers(const OnlineSoftmax& softmax, const Range& rows) const {
  return llvm::map_to_vector(llvm::seq(tiles().own_rows()), [&](int64_t i) {
    return normaliser(softmax.maxima[i], softmax.totals[i], group_, rows.at(tiles().row(i)) % heads);
  });
}

Fragment AttentionBlock::scores(Fragment products, Rows kind, const Range& rows, const Range& columns,
                                Fragment* slopes) const {
  const Tiles& own = tiles();
  if (slopes != nullptr) slopes->assign(own.own_rows(), Vals(own.own_columns()));
  // A row sees one contiguous range of columns. The range is measured from this thread's first column, so
  // that the offsets of the thread's other columns are constants.
  const auto from_first = [&](const Index& column) {
    return narrow(kernel.indices, column - columns.first - own.column(0));
  };
  const auto offset = [&](int64_t j) { return (own.column(j) - own.column(0)).as_constant().value_or(0); };
  const bool may_begin_late = causal && (kind == Rows::keys || window != 0);
  for (const auto [i, row] : llvm::enumerate(products)) {
    const Index number = rows.at(own.row(static_cast<int64_t>(i)));
    for (int64_t j = 0; changes_scores() && j < own.own_columns(); ++j) {
      const Index column = columns.at(own.column(j));
      const Score score =
          kind == Rows::queries ? score_at(row[j], number, column) : score_at(row[j], column, number);
      row[j] = score.value;
      if (slopes != nullptr) (*slopes)[i][j] = score.slope;
    }
    const Range seen = kind == Rows::queries ? keys_seen_by({number, 1}) : queries_that_see({number, 1});
    const Val begin = may_begin_late ? from_first(seen.first) : narrow(kernel.indices, 0);
    const Val end = min(from_first(seen.first + seen.count), from_first(columns.first + columns.count));
    const Vals& all = row;
    const auto hide = [&] {
      return llvm::map_to_vector(llvm::seq(own.own_columns()), [&](int64_t j) {
        return select((begin <= offset(j)) & (end > offset(j)), all[j], minus_infinity);
      });
    };
    row = kernel.code.branch((begin <= 0) & (end > offset(own.own_columns() - 1)), [&] { return all; }, hide);
  }
  return products;
}

} // namespace fhc::cuda
