// The memory and the budget of one render. Whatever takes time or memory is charged here, so a
// template's cost is bounded, and is the same on a busy machine as on an idle one.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory_resource>
#include <string>
#include <vector>

#include "lib/jinja/failure.h"
#include "lib/jinja/settings.h"
#include "lib/jinja/value.h"

namespace jinja {

// About as long as it takes to throw and catch a Failure.
inline constexpr size_t kStepsToUnwind = 64;

// Values are freed all at once, so they may refer to each other in any way.
class Runtime {
 public:
  // One step further into an expression, a call or a value, for as long as it lives.
  class Descent {
   public:
    explicit Descent(Runtime& runtime) : depth_(runtime.depth_) {
      runtime.ChargeSteps(1);
      if (depth_ == kMaxDepth) PassLimit("calls or values nest too deeply");
      ++depth_;
    }
    ~Descent() { --depth_; }

   private:
    int& depth_;
  };

  Runtime(const Settings& settings, int64_t& budget) : settings(settings), budget_(budget) {}
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;

  void Charge(size_t bytes) {
    budget_ -= static_cast<int64_t>(bytes);
    if (budget_ < 0) PassLimit("rendering takes too much work");
  }
  void ChargeSteps(size_t steps) { Charge(32 * std::min(steps, size_t{1} << 40)); }
  size_t budget() const { return std::max<int64_t>(budget_, 0); }

  // A copy of `text` that lasts.
  Value Keep(std::string_view text);
  Value MakeList(std::vector<Value> items, Type type = Type::kList);
  Value MakeTuple(std::vector<Value> items) { return MakeList(std::move(items), Type::kTuple); }
  Value MakeDict(Type type = Type::kDict);
  // An undefined value that carries `failure`.
  Value Defer(Failure failure);
  Value Missing(std::string why) { return Defer({Failure::Kind::kMissing, std::move(why)}); }
  // Does the same for a failure that was thrown. Throws a limit or a refusal again.
  Value Recover(Failure failure);

  // `json` must outlive the runtime. The same list or object always gives the same value.
  Value Import(const nlohmann::json& json);

  // The member `key` of `object`, imported.
  std::optional<Value> ImportMember(const nlohmann::json& object, std::string_view key);

  // Where the plain dialect and Jinja2 disagree, refuses and names both ways out.
  [[noreturn]] void Ambiguous(std::string_view what, std::string_view rewrite) const;

  const Settings& settings;
  KeyOrder key_order = KeyOrder::kSorted;
  // For what lasts until the render ends.
  std::pmr::monotonic_buffer_resource arena{16 << 10};
  // What is being evaluated, and so where a failure is.
  const Node* site = nullptr;
  // The variable of that name where evaluation stands, or an undefined value.
  std::function<Value(std::string_view name)> variable;

 private:
  int64_t& budget_;
  int depth_ = 0;
  std::pmr::deque<List> lists_{&arena};
  std::pmr::deque<Dict> dicts_{&arena};
  std::pmr::deque<Failure> failures_{&arena};
  absl::flat_hash_map<const nlohmann::json*, Value> imported_;
};

std::string AmbiguityMessage(const Settings& settings, std::string_view what,
                             std::string_view rewrite);

// Appends, unless that would make a string too large.
inline void Append(std::string& text, std::string_view more) {
  if (text.size() + more.size() > kMaxBytes) TooLarge();
  text += more;
}

}  // namespace jinja
