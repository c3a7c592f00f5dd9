// One render of one template. A statement that fails is reported and left out, so one render finds
// all errors.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/jinja/function.h"
#include "lib/jinja/loop.h"
#include "lib/jinja/syntax.h"
#include "lib/jinja/template.h"

namespace jinja {

struct Scope {
  enum class Kind { kOwn, kLoop, kIncluded };

  // Nothing for a name that is this scope's but has not been set yet: see Node::unset.
  using Slot = std::optional<Value>;

  // Null if the name is not this scope's. Scopes are small, so a search beats a hash.
  Slot* Find(Runtime& runtime, std::string_view name) {
    runtime.Charge(1 + names.size());
    for (auto& [known, slot] : names) {
      if (known.size() != name.size()) continue;
      runtime.Charge(name.size() / 16);
      if (known == name) return &slot;
    }
    return nullptr;
  }

  // Makes the name this scope's, if it is not yet. Valid until the next call.
  Slot& Declare(Runtime& runtime, std::string_view name) {
    Slot* const slot = Find(runtime, name);
    return slot != nullptr ? *slot : names.emplace_back(name, std::nullopt).second;
  }

  Scope* parent = nullptr;
  Kind kind = Kind::kOwn;
  // False in a partial that was imported or included without context.
  bool sees_variables = false;
  absl::InlinedVector<std::pair<std::string_view, Slot>, 3> names;
};

struct Macro {
  const Node* definition;
  Scope* scope;
};

class Evaluator {
 public:
  Evaluator(const Template& program, std::span<const nlohmann::json* const> variables,
            int64_t& budget, KeyOrder order);

  // The output means nothing if there are problems.
  std::string Render();
  const std::vector<Problem>& problems() const { return problems_; }

 private:
  using Kind = Node::Kind;

  struct Output {
    // std::string's own append is slower for the short pieces that we have.
    void Append(std::string_view more) {
      if (more.size() > buffer.size() - size) Grow(more.size());
      more.copy(buffer.data() + size, more.size());
      size += more.size();
      ++writes;
    }
    void Grow(size_t more);
    std::string Take();

    std::string buffer;
    size_t size = 0;
    size_t writes = 0;
    // Where only one value is written, Ansible gives that value and not its text.
    Value first;
    // It becomes a value. As in Ansible, what is undefined in it counts only once that is used.
    bool is_captured = false;
    std::vector<Value> undefined;
  };

  // Gives a member another value for as long as it lives.
  template <typename T>
  class Switch {
   public:
    Switch(T& member, T value) : member_(member), saved_(std::exchange(member, value)) {}
    ~Switch() { member_ = saved_; }

   private:
    T& member_;
    T saved_;
  };

  // Statements.
  void RunBlock(const Node& block);
  void RunIn(Scope& scope, const Node& block);
  void Run(const Node& statement);
  void Write(Value value);
  void For(const Node& loop);
  Value ItemsOf(const Node& loop);
  void With(const Node& with);
  void Include(const Node& include);
  Value Capture(Scope& scope, const Node& block);
  Value Module(const Node& module);
  const Source* FindPartial(const Node& statement);

  // Variables.
  Scope& NewScope(Scope* parent, Scope::Kind kind = Scope::Kind::kOwn);
  Scope& Snapshot();
  Scope& HomeOf(std::string_view name);
  void Assign(const Node& target, Value value, Scope* scope = nullptr);
  Value Variable(std::string_view name);

  // Expressions.
  Value Evaluate(const Node& expression) {
    const bool is_literal = expression.kind == Kind::kLiteral;
    if (!is_literal && !found_[expression.path]) return Compute(expression);
    runtime_.site = &expression;
    runtime_.ChargeSteps(1);
    return is_literal ? expression.literal : *found_[expression.path];
  }
  Value Compute(const Node& expression);
  Value Remember(const Node& path, Value value);
  bool Test(const Node& condition);
  Value Display(const Node& display);
  Value Member(const Node& member);
  void RefuseUnspacedArithmetic(const Failure& missing);
  Value Compare(const Node& chain);
  Arguments ArgumentsOf(const Node& call);
  Value CallByName(const Node& call);
  Value CallMethod(const Node& call);
  Value CallMacro(Value callee, const Arguments& arguments);

  // Errors.
  void Report(const Failure& failure);
  void AddProblem(const Failure& failure);
  void SpoilWhatItSets(const Node& statement);
  std::string DescribeMissing(const Failure& failure, const Node& site) const;
  bool IsInTemplate(std::string_view text) const;

  const Template& program_;
  const std::span<const nlohmann::json* const> variables_;
  Runtime runtime_;
  // Values can outlive the statements that made them, so these last until the render ends.
  std::pmr::deque<Scope> scopes_{&runtime_.arena};
  std::pmr::deque<Loop> loops_{&runtime_.arena};
  std::pmr::deque<Macro> macros_{&runtime_.arena};
  // The partials that were imported without context, which run only once.
  std::map<const Source*, Value> modules_;

  // By Node::path. Templates name the same few again and again, and JSON is slow to search.
  std::vector<std::optional<Value>> found_;
  // The template may have changed one of the caller's lists or maps, so nothing is remembered.
  bool variables_changed_ = false;

  Scope* scope_ = nullptr;
  Output* output_ = nullptr;
  std::vector<Problem> problems_;
  // Counts each time, where `problems_` has each place once.
  size_t failures_ = 0;
};

}  // namespace jinja
