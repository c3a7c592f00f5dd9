#include "lib/jinja/loop.h"

#include <limits>

#include "lib/jinja/operators.h"

namespace jinja {

std::optional<Value> Loop::Next() {
  return Has(position_) ? std::optional(accepted_[position_++]) : std::nullopt;
}

bool Loop::Has(size_t index) {
  while (index >= accepted_.size() && seen_ < items_.size()) {
    runtime_.ChargeSteps(1);
    const Value item = items_[seen_++];
    if (!accepts_ || accepts_(item)) accepted_.push_back(item);
  }
  return index < accepted_.size();
}

size_t Loop::Length() {
  Has(std::numeric_limits<size_t>::max());
  return accepted_.size();
}

std::optional<Value> Loop::Attribute(std::string_view name) {
  if (runtime_.settings.plain()) {
    if (const std::optional<Value> value = PlainAttribute(name)) return value;
  }
  if (name == "index") return position_;
  if (name == "index0") return position_ - 1;
  if (name == "first") return position_ == 1;
  if (name == "last") return !Has(position_);
  if (name == "length") return Length();
  if (name == "revindex") return Length() - position_ + 1;
  if (name == "revindex0") return Length() - position_;
  if (name == "depth") return 1;
  if (name == "depth0") return 0;
  if (name == "previtem" && position_ > 1) return accepted_[position_ - 2];
  if (name == "nextitem" && Has(position_)) return accepted_[position_];
  return std::nullopt;
}

std::optional<Value> Loop::PlainAttribute(std::string_view name) {
  if (name == "index") runtime_.Ambiguous("loop.index", kInPlaceOfLoopIndex);
  if (name == "index1") return position_;
  if (name == "is_first") return Attribute("first");
  if (name == "is_last") return Attribute("last");
  if (name != "parent" || !parent_.is(Type::kLoop)) return std::nullopt;

  // Jinja2 has no loop.parent, so its index cannot be mistaken, and counts from 0.
  const Runtime::Descent descent(runtime_);
  const Value state = runtime_.MakeDict();
  Loop& outer = parent_.loop();
  state.dict().Set(Value::View("index"), outer.position_ - 1);
  for (const std::string_view key : {"index0", "index1", "is_first", "is_last", "parent"}) {
    if (const std::optional<Value> value = outer.Attribute(key)) {
      state.dict().Set(Value::View(key), *value);
    }
  }
  return state;
}

Value Loop::CallMethod(std::string_view name, const Arguments& arguments) {
  if (name != "cycle" && name != "changed") Fail(UnknownMethod(Type::kLoop, name));
  const std::vector<Value> values(arguments.positional.begin() + 1, arguments.positional.end());
  if (values.empty() || !arguments.keywords.empty()) Fail(name, " needs values, without names");
  for (const Value value : values) {
    if (value.is_undefined()) return value;
    NotePassedThroughCall(value);
  }
  if (name == "cycle") return values[(position_ - 1) % values.size()];
  const std::optional<Value> last = std::exchange(last_changed_, runtime_.MakeTuple(values));
  return !last || !Equal(runtime_, *last, *last_changed_);
}

}  // namespace jinja
