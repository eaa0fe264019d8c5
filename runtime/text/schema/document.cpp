#include "runtime/text/schema/document.h"

#include "runtime/support/excerpt.h"
#include "runtime/support/json.h"
#include "runtime/support/reals.h"
#include "runtime/text/error.h"
#include "runtime/text/overloaded.h"
#include "runtime/text/schema/digits.h"
#include "runtime/text/unicode.h"

namespace fh::language::schema {
namespace {

class NodeBuilder final : public io::JsonVisitor {
public:
  void scalar(const io::JsonScalar& value) override {
    open_.back().items.push_back(
        std::visit(Overloaded{[](std::nullptr_t) { return Node{Kind::null, "null"}; },
                              [](bool flag) { return Node{Kind::boolean, flag ? "true" : "false"}; },
                              [](std::int64_t number) { return Node{Kind::number, std::to_string(number)}; },
                              [](double number) { return Node{Kind::number, io::real_text(number)}; },
                              [](std::string_view text) { return Node{Kind::string, std::string(text)}; }},
                   value));
  }

  void open() override { open_.push_back({Kind::array}); }

  void close(bool is_object) override {
    Node node = std::move(open_.back());
    open_.pop_back();
    open_.back().items.push_back(is_object ? paired(std::move(node.items)) : std::move(node));
  }

  Node root() && { return std::move(open_.front().items.front()); }

private:
  static Node paired(std::vector<Node> keys_and_values) {
    Node object{Kind::object};
    for (std::size_t i = 0; i < keys_and_values.size(); i += 2) {
      object.keys.push_back(std::move(keys_and_values[i].text));
      object.items.push_back(std::move(keys_and_values[i + 1]));
    }
    return object;
  }

  std::vector<Node> open_ = std::vector<Node>(1);
};

void index_members(Node& node) {
  for (std::size_t i = 0; i < node.items.size(); ++i) {
    const std::string key = node.kind == Kind::object ? node.keys[i] : std::to_string(i);
    if (node.kind == Kind::object && !node.places.emplace(key, i).second)
      node.fail("the key " + io::excerpt(key) + " comes twice");
    node.items[i].path = io::member_path(node.path, key);
    index_members(node.items[i]);
  }
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool may_be_escape = text[at] == '%' && at + 2 < text.size();
    const auto byte = may_be_escape ? number_in(text.substr(at + 1, 2), 16) : std::nullopt;
    decoded += byte ? static_cast<char>(*byte) : text[at];
    if (byte) at += 2;
  }
  return decoded;
}

const Node* child_of(const Node& node, std::string_view step) {
  if (node.kind == Kind::object) return node.find(replace_all(replace_all(step, "~1", "/"), "~0", "~"));
  const std::optional<std::size_t> index = number_in(step);
  return index && *index < node.items.size() ? &node.items[*index] : nullptr;
}

} // namespace

const Node* Node::find(std::string_view key) const {
  const auto found = places.find(key);
  return found == places.end() ? nullptr : &items[found->second];
}

void Node::fail(const std::string& message) const {
  throw Error(path.empty() ? message : "in " + io::excerpt(path) + ", " + message);
}

Node parse_document(std::string_view text, std::string_view name) {
  NodeBuilder builder;
  io::visit_json(text, name, builder);
  Node root = std::move(builder).root();
  index_members(root);
  return root;
}

const Node& resolve(const Node& root, const Node& reference) {
  const std::string pointer = percent_decoded(reference.text);
  if (pointer != "#" && !pointer.starts_with("#/"))
    reference.fail(io::excerpt(reference.text) +
                   " is not a place in this schema, as '#/$defs/name' would be");
  const Node* node = &root;
  for (std::size_t slash = 1; slash < pointer.size();) {
    const std::size_t end = std::min(pointer.find('/', slash + 1), pointer.size());
    node = child_of(*node, std::string_view(pointer).substr(slash + 1, end - slash - 1));
    if (node == nullptr) reference.fail(io::excerpt(reference.text) + " does not exist");
    // Below an `$id`, "#" would mean another document.
    if (const Node* id = node->find("$id"); id != nullptr && id->kind == Kind::string)
      node->fail("the keyword '$id' is supported only at the root");
    slash = end;
  }
  return *node;
}

} // namespace fh::language::schema
