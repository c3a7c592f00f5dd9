#include "lib/jinja/runtime.h"

#include <limits>

namespace jinja {

Value Runtime::Keep(std::string text) {
  if (text.size() > kMaxBytes) TooLarge();
  Charge(sizeof(text) + text.size());
  return Value::View(strings_.emplace_back(std::move(text)));
}

Value Runtime::MakeList(std::vector<Value> items, Type type) {
  Charge(sizeof(List) + sizeof(Value) * items.size());
  return {type, lists_.emplace_back(List{.items = std::move(items)})};
}

Value Runtime::MakeDict(Type type) {
  Charge(sizeof(Dict));
  return {type, dicts_.emplace_back(*this)};
}

Value Runtime::Defer(Failure failure) {
  Charge(sizeof(failure) + failure.message.size());
  if (failure.site == nullptr) failure.site = site;
  return Value(failures_.emplace_back(std::move(failure)));
}

Value Runtime::Recover(Failure failure) {
  using enum Failure::Kind;
  if (failure.kind == kLimit || failure.kind == kRefused) throw std::move(failure);
  if (failure.kind == kBlank) failure.kind = kError;
  ChargeSteps(kStepsToUnwind);
  return Defer(std::move(failure));
}

Value Runtime::Import(const nlohmann::json& json) {
  if (json.is_string()) return Value::View(json.get_ref<const std::string&>());
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_float()) return json.get<double>();
  if (json.is_number_unsigned() && json.get<uint64_t>() > std::numeric_limits<int64_t>::max()) {
    return Defer({Failure::Kind::kRefused, "an integer of more than 63 bits is not supported"});
  }
  if (json.is_number()) return json.get<int64_t>();
  if (!json.is_structured()) return {};
  if (const auto known = imported_.find(&json); known != imported_.end()) return known->second;

  const Descent descent(*this);
  Value value;
  if (json.is_object()) {
    value = {Type::kDict, dicts_.emplace_back(*this, &json)};
    value.dict().sharing = Sharing::kSettled;
  } else {
    std::vector<Value> items;
    items.reserve(json.size());
    for (const nlohmann::json& item : json) items.push_back(Import(item));
    value = MakeList(std::move(items));
    value.list().sharing = Sharing::kSettled;
  }
  return imported_[&json] = value;
}

void Runtime::Ambiguous(std::string_view what, std::string_view rewrite) const {
  Throw(Failure::Kind::kRefused, AmbiguityMessage(settings, what, rewrite));
}

std::string AmbiguityMessage(const Settings& settings, std::string_view what,
                             std::string_view rewrite) {
  return absl::StrCat(what, " means something else in Jinja2; ", rewrite, ", or ",
                      settings.how_to_choose_ansible);
}

}  // namespace jinja
