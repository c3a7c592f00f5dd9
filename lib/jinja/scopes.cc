#include "lib/jinja/scopes.h"

#include "absl/container/flat_hash_set.h"

namespace jinja {
namespace {

using Kind = Node::Kind;

// The names of one scope, in the order in which its statements use them.
class Names {
 public:
  // `parameters` are the targets or parameters that the scope begins with.
  static void Analyse(Node& block, const Names* outer, const std::vector<Node*>& parameters) {
    Names names(block, outer);
    for (const Node* parameter : parameters) {
      Walk(*parameter, [&](const Node& node) { names.known_.insert(node.text); });
    }
    names.Visit(block, /*conditional=*/false);
    // An inner scope knows all of this one's names, also those that come after it.
    for (const auto& [inner, its_parameters] : names.inner_)
      Analyse(*inner, &names, its_parameters);
  }

 private:
  Names(Node& block, const Names* outer) : block_(block), outer_(outer) {}

  bool Knows(std::string_view name) const {
    return known_.contains(name) || (outer_ != nullptr && outer_->Knows(name));
  }

  void Store(Node& target, bool conditional) {
    if (target.kind == Kind::kAttribute) return Visit(target, conditional);
    for (Node& part : target.children) Store(part, conditional);
    if (target.kind != Kind::kName) return;
    if (!conditional && !Knows(target.text)) block_.unset.push_back(target.text);
    known_.insert(target.text);
  }

  void Visit(Node& node, bool conditional) {
    std::vector<Node>& children = node.children;
    std::vector<Node*> parameters;
    switch (node.kind) {
      case Kind::kSet:
        Visit(children[1], conditional);
        return Store(children[0], conditional);
      case Kind::kFor:
        inner_.push_back({&children[3], {&children[0]}});
        inner_.push_back({&children[4], {}});
        return Visit(children[1], conditional);
      case Kind::kWith:
        for (Node& set : std::span(children).first(children.size() - 1)) {
          Visit(set.children[1], conditional);
          parameters.push_back(&set.children[0]);
        }
        return inner_.push_back({&children.back(), std::move(parameters)});
      case Kind::kMacro:
      case Kind::kCapture:
        for (Node& parameter : std::span(children).first(children.size() - 1)) {
          parameters.push_back(&parameter);
        }
        return inner_.push_back({&children.back(), std::move(parameters)});
      case Kind::kName:
      case Kind::kCall:
        known_.insert(node.text);
        [[fallthrough]];
      default:
        for (Node& child : children) Visit(child, conditional || node.kind == Kind::kIf);
    }
  }

  Node& block_;
  const Names* outer_;
  absl::flat_hash_set<std::string_view> known_;
  std::vector<std::pair<Node*, std::vector<Node*>>> inner_;
};

}  // namespace

void FindUnsetNames(Node& root) { Names::Analyse(root, nullptr, {}); }

}  // namespace jinja
