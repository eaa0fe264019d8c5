/* Bounds checks of indices. Kernels clamp an index, so one that comes from an input is computed here first,
 * from the expression in the entry's table. For `gather(table, at(days, -1, 2) - 1)` that is
 *
 *   subtract(view(input 'days'), constant 1)
 *
 * A position is passed down the expression, and each view turns it into a position of its operand. So only
 * the elements that end as indices are read, and nothing is stored. */
#include "runtime/core/internal.h"

#include <string.h>

static int64_t integer_at(const char* data, int64_t dtype, int64_t position) {
  if (dtype == FH_I64) {
    int64_t value;
    memcpy(&value, data + position * sizeof value, sizeof value);
    return value;
  }
  if (dtype == FH_I32) {
    int32_t value;
    memcpy(&value, data + position * sizeof value, sizeof value);
    return value;
  }
  return (int8_t)data[position];
}

static int64_t wrapped(int64_t value, int64_t dtype) {
  if (dtype == FH_I64) return value;
  return dtype == FH_I32 ? (int32_t)value : (int8_t)value;
}

/* These results match those of dsl/fh/core/function.h, except that they are not yet wrapped to the node's
 * type. */
static uint64_t apply(const fh_index_node* node, int64_t a, int64_t b) {
  const int64_t width = 8 * fh_element_bytes(node->dtype);
  const bool shifts_all_out = b < 0 || b >= width;
  switch (node->op) {
  case FH_INDEX_ADD: return (uint64_t)a + b;
  case FH_INDEX_SUB: return (uint64_t)a - b;
  case FH_INDEX_MUL: return (uint64_t)a * b;
  case FH_INDEX_DIV: return b == 0 || b == -1 ? (uint64_t)a * b : (uint64_t)(a / b);
  case FH_INDEX_REM: return b == 0 || b == -1 ? 0 : a % b;
  case FH_INDEX_SHL: return shifts_all_out ? 0 : (uint64_t)a << b;
  case FH_INDEX_SHR: return shifts_all_out ? 0 : (a & (UINT64_MAX >> (64 - width))) >> b;
  case FH_INDEX_AND: return a & b;
  case FH_INDEX_OR: return a | b;
  case FH_INDEX_XOR: return a ^ b;
  case FH_INDEX_EQ: return a == b;
  case FH_INDEX_NE: return a != b;
  case FH_INDEX_LT: return a < b;
  default: return a <= b;
  }
}

typedef struct evaluation {
  const fh_entry* entry;
  const fh_index_node* nodes;
  const fh_frame* frame;
  fh_bad_index* last_read;
} evaluation;

static int64_t read_input(const evaluation* self, int64_t input, int64_t position) {
  self->last_read->input = input;
  self->last_read->position = position;
  return self->last_read->element =
             integer_at(self->frame->inputs[input], self->entry->inputs[input].dtype, position);
}

static int64_t position_in_operand(const fh_index_node* view, const int64_t* sizes, int64_t position) {
  int64_t result = fh_evaluate(&view->extents[0], sizes);
  for (int64_t i = view->extent_count - 2; i >= 2; i -= 2) {
    const int64_t extent = fh_evaluate(&view->extents[i], sizes);
    result += position % extent * fh_evaluate(&view->extents[i + 1], sizes);
    position /= extent;
  }
  return result + position * fh_evaluate(&view->extents[1], sizes);
}

static int64_t value_at(const evaluation* self, int64_t number, int64_t position) {
  const fh_index_node* node = &self->nodes[number];
  const int64_t* operands = node->operands;
  const int64_t* sizes = self->frame->sizes;
  switch (node->op) {
  case FH_INDEX_INPUT: return read_input(self, operands[0], position);
  case FH_INDEX_CONSTANT:
    return fh_evaluate(&node->extents[node->extent_count > 1 ? position % node->extent_count : 0], sizes);
  case FH_INDEX_IOTA: return position % fh_evaluate(&node->extents[0], sizes);
  case FH_INDEX_VIEW: return value_at(self, operands[0], position_in_operand(node, sizes, position));
  case FH_INDEX_CONCAT: {
    const int64_t first = fh_evaluate(&node->extents[0], sizes),
                  second = fh_evaluate(&node->extents[1], sizes);
    const int64_t row = position / (first + second), column = position % (first + second);
    return column < first ? value_at(self, operands[0], row * first + column)
                          : value_at(self, operands[1], row * second + column - first);
  }
  case FH_INDEX_SELECT: {
    const fh_bad_index before = *self->last_read;
    const bool condition = value_at(self, operands[0], position) != 0;
    *self->last_read = before; /* the index does not come from what the condition reads */
    return value_at(self, operands[condition ? 1 : 2], position);
  }
  default: {
    const int64_t left = wrapped(value_at(self, operands[0], position), node->dtype);
    return (int64_t)apply(node, left, wrapped(value_at(self, operands[1], position), node->dtype));
  }
  }
}

/* This is a fast path for the usual check, which covers a whole input or one column of it. It gives the
 * first place from `place` on whose index is out of range, or `count`. For any other check it gives
 * `place` itself. */
static int64_t skip_strided(const evaluation* self, const fh_index_check* check, int64_t place, int64_t count,
                            int64_t limit) {
  int64_t offset = 0, stride = 1;
  if (check->node_count > 0) {
    const fh_index_node* view = &check->nodes[check->node_count - 1];
    if (view->op != FH_INDEX_VIEW || view->extent_count > 2 ||
        check->nodes[view->operands[0]].op != FH_INDEX_INPUT)
      return place;
    offset = fh_evaluate(&view->extents[0], self->frame->sizes);
    stride = fh_evaluate(&view->extents[1], self->frame->sizes);
  }
  const char* data = self->frame->inputs[check->input];
  const int64_t dtype = self->entry->inputs[check->input].dtype;
  while (place < count && (uint64_t)integer_at(data, dtype, offset + place * stride) < (uint64_t)limit)
    ++place;
  return place;
}

bool fh_find_bad_index(const fh_entry* entry, const fh_index_check* check, const fh_frame* frame,
                       int64_t first_place, fh_bad_index* bad) {
  const evaluation self = {entry, check->nodes, frame, bad};
  const bool is_whole = check->node_count == 0;
  const int64_t count = is_whole ? fh_element_count(&entry->inputs[check->input], frame->sizes)
                                 : fh_evaluate(&check->count, frame->sizes);
  const int64_t limit = fh_evaluate(&check->limit, frame->sizes);
  for (int64_t place = skip_strided(&self, check, first_place, count, limit); place < count; ++place) {
    bad->input = -1;
    int64_t index =
        is_whole ? read_input(&self, check->input, place) : value_at(&self, check->node_count - 1, place);
    /* An index that has overflowed is out of range, even if it wraps back into it. */
    if (!is_whole && index >= 0 && index < limit) index = wrapped(index, check->dtype);
    if ((index >= 0 && index < limit) || bad->input < 0) continue;
    bad->place = place;
    bad->index = index;
    bad->limit = limit;
    return true;
  }
  return false;
}
