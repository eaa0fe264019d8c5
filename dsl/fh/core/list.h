// A small std::vector. Clang allows a constant expression a million steps, and the standard one spends
// about fifty on each element that it copies; this one spends three.
#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <type_traits>

namespace fh {

template <typename Item>
class List {
public:
  using value_type = Item;

  [[gnu::always_inline]] constexpr List() = default;
  constexpr List(const Item* first, const Item* last) { append(first, last); }
  constexpr List(std::initializer_list<Item> items) { append(items.begin(), items.end()); }
  constexpr explicit List(size_t count, const Item& item) {
    while (size_ < count) push_back(item);
  }
  constexpr List(const List& other) {
    if (other.size_ != 0) append(other.items_, other.items_ + other.size_);
  }
  constexpr List(List&& other) noexcept
      : items_(other.items_), size_(other.size_), capacity_(other.capacity_) {
    other.items_ = nullptr;
    other.size_ = other.capacity_ = 0;
  }
  constexpr List& operator=(const List& other) {
    if (this != &other) *this = List(other);
    return *this;
  }
  constexpr List& operator=(List&& other) noexcept {
    Item* const old = items_;
    items_ = other.items_, size_ = other.size_, capacity_ = other.capacity_;
    other.items_ = old, other.size_ = other.capacity_ = 0;
    return *this;
  }
  constexpr ~List() { delete[] items_; }

  constexpr size_t size() const { return size_; }
  constexpr bool empty() const { return size_ == 0; }
  constexpr Item* data() { return items_; }
  constexpr const Item* data() const { return items_; }
  constexpr Item* begin() { return items_; }
  constexpr const Item* begin() const { return items_; }
  constexpr Item* end() { return items_ + size_; }
  constexpr const Item* end() const { return items_ + size_; }
  constexpr Item& operator[](size_t index) { return items_[index]; }
  constexpr const Item& operator[](size_t index) const { return items_[index]; }
  constexpr Item& back() { return items_[size_ - 1]; }
  constexpr const Item& back() const { return items_[size_ - 1]; }

  constexpr void push_back(Item item) {
    if (size_ == capacity_) delete[] grow(size_ + 1);
    items_[size_++] = static_cast<Item&&>(item);
  }

  /// The range may lie within this list only if moving an item copies it, as it does a character.
  constexpr void append(const Item* first, const Item* last) {
    const Item* const old = size_ + (last - first) > capacity_ ? grow(size_ + (last - first)) : nullptr;
    while (first != last) items_[size_++] = *first++;
    delete[] old;
  }

  constexpr void insert(const Item* place, Item item) {
    const size_t index = place - items_;
    push_back(Item());
    for (size_t i = size_ - 1; i > index; --i) items_[i] = static_cast<Item&&>(items_[i - 1]);
    items_[index] = static_cast<Item&&>(item);
  }

  constexpr void erase(const Item* place) {
    for (size_t i = place - items_ + 1; i < size_; ++i) items_[i - 1] = static_cast<Item&&>(items_[i]);
    --size_;
  }

  friend constexpr bool operator==(const List& a, const List& b) {
    bool equal = a.size_ == b.size_;
    for (size_t i = 0; equal && i < a.size_; ++i) equal = a.items_[i] == b.items_[i];
    return equal;
  }

private:
  /// Returns the old array, which the caller deletes.
  constexpr Item* grow(size_t needed) {
    capacity_ = needed > 2 * capacity_ ? needed : 2 * capacity_;
    Item* const larger = new Item[capacity_]();
    for (size_t i = 0; i < size_; ++i) larger[i] = static_cast<Item&&>(items_[i]);
    Item* const old = items_;
    items_ = larger;
    return old;
  }

  Item* items_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

template <typename Item>
constexpr List<Item> joined(List<Item> front, const std::type_identity_t<List<Item>>& back) {
  front.append(back.begin(), back.end());
  return front;
}

} // namespace fh
